"""After an install: does the cluster hold what the bundle has, and can its jobs start?"""

from collections.abc import Iterator
from functools import partial

from trainstack.bundlefile.index import Release
from trainstack.cluster.admission import check_admission
from trainstack.cluster.checks import BASIC_KINDS, Judgement, Result, attempt, guarded, some, unreadable
from trainstack.cluster.drift import drift
from trainstack.cluster.external import external_state
from trainstack.cluster.live import Live, Unreadable
from trainstack.cluster.machines import check_machines
from trainstack.cluster.needs import check_needs
from trainstack.cluster.nodes import training_nodes
from trainstack.cluster.readiness import check_controllers, check_external_controllers
from trainstack.cluster.records import last_record
from trainstack.cluster.releases import release_state
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.schemas import SchemaSet
from trainstack.trainer.constants import RUNTIME_KINDS

_REINSTALL = "Install the bundle again."


def status(live: Live, wanted: Wanted, *, show_secrets: bool = False) -> Iterator[Result]:
    releases = wanted.index.releases
    for release in releases:
        yield from attempt("release", release.name, partial(release_state, live, wanted, release))
    for release in releases:
        yield from guarded("controller", release.name, check_controllers(live, wanted, release))
    for component in wanted.index.external:
        yield from attempt("external", component.name, partial(external_state, live, wanted, component))
        yield from guarded("controller", component.name, check_external_controllers(live, component))
    yield from _objects(live, wanted, show_secrets=show_secrets)
    yield from _machines(live, wanted)
    yield from check_admission(live, wanted, installed=True)


def _machines(live: Live, wanted: Wanted) -> Iterator[Result]:
    """Having no node is only a warning, as a pool may have scaled to zero."""
    try:
        nodes, (state, message) = training_nodes(live, wanted.index)
    except Unreadable as error:
        nodes, (state, message) = [], unreadable(error, optional=True)
    else:
        state = state if nodes else "warn"
    yield Result("nodes", "selection", state, message)
    if nodes:
        yield from check_machines(live, wanted, nodes, installed=True)


def _objects(live: Live, wanted: Wanted, *, show_secrets: bool) -> Iterator[Result]:
    objects = _Objects(live, wanted.schemas, show_secrets=show_secrets)
    for release, manifest in wanted.objects:
        yield from guarded("object", release.name, objects.compare(manifest))
    for result in check_needs(live, wanted, installed=True):
        # The bundle's own claim may match it, and still have no volume.
        if objects.is_new(result.subject) or (result.status != "pass" and result.subject in objects.passed):
            yield result
    for release in filter(wanted.templates, wanted.index.releases):
        yield from guarded("object", release.name, objects.rendered(release))


class _Objects:
    """Gives each object one row, from the first and best source that knows of it."""

    def __init__(self, live: Live, schemas: SchemaSet, *, show_secrets: bool) -> None:
        self._live = live
        self._schemas = schemas
        self._show_secrets = show_secrets
        self._seen: set[str] = set()
        self.passed: set[str] = set()

    def compare(self, manifest: Manifest) -> Iterator[Result]:
        live, kind = self._live, (manifest.api_version, manifest.kind)
        namespace = f"{manifest.namespace}/" if live.is_namespaced(*kind) else ""
        subject = f"{manifest.kind} {namespace}{manifest.name}"
        if self.is_new(subject):
            check = "runtime" if manifest.kind in RUNTIME_KINDS else "object"
            judge = partial(self._judge, manifest)
            for result in attempt(check, subject, judge, optional=manifest.kind not in BASIC_KINDS):
                self.passed |= {subject} if result.status == "pass" else set()
                yield result

    def rendered(self, release: Release) -> Iterator[Result]:
        """The objects of Go templates, as Helm's record has them."""
        record = last_record(self._live, release)
        # The single chart's record also holds Trainer's own objects, which its controllers change.
        if record and not release.chart:
            for manifest in record.objects(r"\w+"):
                yield from self.compare(manifest)

    def is_new(self, subject: str) -> bool:
        is_new = subject not in self._seen
        self._seen.add(subject)
        return is_new

    def _judge(self, manifest: Manifest) -> Judgement:
        if not self._live.serves(manifest.api_version, manifest.kind):
            return "fail", f"It is missing, and so is its kind in {manifest.api_version}. {_REINSTALL}"
        found = self._live.get(manifest.api_version, manifest.kind, manifest.name, manifest.namespace)
        return self._state(manifest, found) if found else ("fail", f"It is missing. {_REINSTALL}")

    def _state(self, manifest: Manifest, found: Object) -> Judgement:
        if dig(found, "metadata", "deletionTimestamp"):
            held = some(dig(found, "metadata", "finalizers", default=["its grace period"]))
            return (
                "fail",
                f"It is being deleted, and waits only for {held}. Once it has gone, install it again.",
            )
        if changes := drift(manifest.data, found, self._schemas, show_secrets=self._show_secrets):
            remedy = "Undo the edit, or make the bundle say so."
            return "fail", f"It has drifted from the bundle: {some(changes)}. {remedy}"
        return "pass", "It matches the bundle."
