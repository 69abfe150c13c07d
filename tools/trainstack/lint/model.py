"""What a run is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trainstack.bundlefile.machine import Machine
from trainstack.documents import FieldPath, Location, TrainstackError, merge
from trainstack.helm.constants import OBJECTS_CHART, SECRET_BYTES
from trainstack.helm.lifecycle import Lifecycle
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import SchemaRule, Severity, Violation
from trainstack.kueue.constants import KUEUE
from trainstack.trainer.versions import DEFAULT, TrainerVersion, closest, notes_on

if TYPE_CHECKING:
    from trainstack.bundlefile.index import BundleIndex
    from trainstack.helm.chart import Chart
    from trainstack.helm.render import TemplateArguments, TemplateOutput


@dataclass(frozen=True)
class Unchecked:
    """Something that could not be checked, and why. It never fails a run."""

    subject: Manifest | Location
    reason: str


def needs_whole_object(violation: Violation) -> bool:
    """Whether fields that lint can't see, such as those of a patch, could put the violation right."""
    is_relative = violation.rule in (SchemaRule.MISSING_FIELD, SchemaRule.INCONSISTENT_FIELDS)
    return is_relative or violation.rule.startswith(("job/", "admission/"))


@dataclass(frozen=True)
class Finding:
    """A violation, placed in its source file."""

    rule: str
    severity: Severity
    file: str
    line: int
    column: int
    path: str
    message: str
    object: str = ""
    """`Kind/name`, if the finding is about an object."""
    fixable: bool = False
    source: str = ""
    """The text of the line, without a value that may be secret."""
    bundles: tuple[str, ...] = ()
    """The bundles that the object was checked against, and for which this holds."""


@dataclass(frozen=True)
class Gap:
    """An `Unchecked`, placed in its source file."""

    file: str
    line: int
    object: str
    reason: str


@dataclass(frozen=True)
class Report:
    """The result of a run."""

    findings: tuple[Finding, ...] = ()
    checked: int = 0
    """How many objects were checked."""
    unchecked: tuple[Gap, ...] = ()
    files: tuple[str, ...] = ()
    """The files that held what was checked."""
    skipped: tuple[str, ...] = ()
    """Files in folders that are not manifests."""
    suppressed: int = 0
    fixed: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    strict: bool = False

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "warning")

    @property
    def failed(self) -> bool:
        """Whether there is an error or, in a strict run, any finding."""
        return bool(self.findings if self.strict else self.errors)


@dataclass(frozen=True, eq=False, repr=False)
class ValuesLayer:
    """Values given to a chart, and where each key was set."""

    values: Mapping[str, Any]
    locate: Callable[[FieldPath], Location]
    origin: Callable[[FieldPath], str | None] = lambda path: None
    """For a generated file, the place that a value came from."""
    is_users: Callable[[FieldPath], bool] = lambda path: True
    """Whether the user chose the value, as against a catalog or a chart's own tests."""


@dataclass(frozen=True, eq=False, repr=False)
class Installation:
    """Objects that are installed together: a chart's, a kustomization's, or one folder's files'."""

    name: str
    location: Location
    manifests: tuple[Manifest, ...] = ()
    by_helm: bool = True
    """False for plain files, which may as well be meant for kubectl."""
    needs: tuple[str, ...] = ()
    chart: "Chart | None" = None
    values: tuple[ValuesLayer, ...] = ()
    """The values that the chart is given, lowest precedence first."""
    stored_bytes: int = 0
    """The estimated size of the release's Secret. 0 if unknown, or far from the limit."""
    beside: tuple[Manifest, ...] = ()
    """The rest of the chart that a lone template belongs to. It is looked up, not checked."""
    upstream: bool = False
    """A bundle's release of someone else's chart, whose templates the user can't change."""
    absent_chart: str = ""
    """The name of the release's chart, if that chart is not at hand."""
    variant: str = ""
    """Such as "in the build of overlays/prod", if other installations may hold the same objects."""
    rendered: "tuple[TemplateArguments, TemplateOutput] | None" = None
    """The run of helm that gave the objects, if its values are to be tried."""

    @property
    def merged_values(self) -> dict[str, Any]:
        return merge(*(layer.values for layer in self.values))

    def is_upstream(self, manifest: Manifest) -> bool:
        """Whether, in a bundle, the object comes from someone else's chart or subchart."""
        if self.upstream or self.chart is None:
            return self.upstream
        is_ours = manifest.file.startswith(self.chart.file(f"charts/{OBJECTS_CHART}/"))
        return manifest.file.startswith(self.chart.file("charts/")) and not is_ours

    def describe_size(self) -> str:
        return (
            f"Release {self.name} takes about {self.stored_bytes / SECRET_BYTES:.0%} of the 1 MiB"
            " that Helm can store in its Secret."
        )

    @cached_property
    def lifecycle(self) -> Lifecycle:
        """What Helm does with each object, and when."""
        return Lifecycle(self.manifests + self.beside, loose=not self.by_helm)


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """What is known of the cluster that the objects go to."""

    trainer: TrainerVersion = DEFAULT
    notes: tuple[str, ...] = ()
    """What the report says about that version."""
    complete: bool = False
    """The inputs are everything: an object that is referred to and missing is an error."""
    context: tuple[Manifest, ...] = ()
    """Objects that exist already (`--bundle`). They are looked up, not checked."""
    crds: tuple[Manifest, ...] = ()
    """CustomResourceDefinitions from `--crds`."""
    machine: Machine = field(default_factory=Machine)
    """That of the bundle that is linted or named by `--bundle`. Empty without one."""
    bundle: str = ""
    """The folder of the bundle that the objects are checked against."""
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    """What `--kube-version` and `--api-versions` say."""
    kueue_version: str | None = None
    """That of the bundle's Kueue, if it has one."""

    @classmethod
    def of(cls, version: TrainerVersion | None) -> "Target":
        """A cluster with that version of Trainer, or the default."""
        return cls(version, notes_on(str(version))) if version else cls()

    @classmethod
    def of_bundle(cls, index: "BundleIndex", version: TrainerVersion | None = None) -> "Target":
        """The cluster that a bundle makes, less its objects. `version` overrides the bundle's."""
        pin = str(version) if version else index.trainer_version
        kueue = next((x.version for x in (*index.releases, *index.external) if x.chart_name == KUEUE), None)
        return cls(closest(pin), notes_on(pin), machine=index.machine, kueue_version=kueue)


class RefusedError(TrainstackError):
    """Lint rules refuse the input. `findings` says why."""

    def __init__(self, summary: str, findings: Sequence[Finding]) -> None:
        lines = "".join(f"\n{describe_finding(each)}" for each in findings)
        super().__init__(f"{summary}:{lines}")
        self.findings = tuple(findings)


def describe_finding(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    about = f"{finding.object}: " if finding.object else ""
    return f"{place}: {finding.severity} [{finding.rule}] {about}{finding.message}"
