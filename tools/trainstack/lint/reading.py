"""What the readers of lint's inputs return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from trainstack.documents import Location
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.model import Installation, Target, Unchecked

Item = Manifest | Violation | Unchecked
"""An object of some text, or the reason that a part of the text gave none."""


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """What some inputs hold, and what was found wrong with them on the way."""

    installations: tuple[Installation, ...] = ()
    results: tuple[Violation | Unchecked, ...] = ()
    notes: tuple[str, ...] = ()
    texts: Mapping[str, str | bytes] = field(default_factory=dict)
    """The content of each file, from which findings quote their line."""
    incomplete: tuple[Manifest, ...] = ()
    """Objects that may get more fields before they are applied."""
    templated: tuple[Manifest, ...] = ()
    """Objects that may have `${VAR}` placeholders."""
    left_out: tuple[Location, ...] = ()
    """The placeholders that stand for whole lines."""
    chart_values: tuple[Mapping[str, Any], ...] = ()
    """Those that charts were given. No message may show their secrets."""
    recipes: tuple[str, ...] = ()
    """The files that are recipes."""
    patches: tuple[Path, ...] = ()
    """The files that are a kustomization's patches, or the like."""
    skipped: tuple[Path, ...] = ()
    """The files that hold nothing to check."""

    @staticmethod
    def of(installation: Installation, items: Sequence[Item], **rest: Any) -> "Reading":
        """One installation, whose objects are those among the items."""
        manifests = tuple(each for each in items if isinstance(each, Manifest))
        results = tuple(each for each in items if not isinstance(each, Manifest))
        return Reading((replace(installation, manifests=manifests),), results, **rest)

    @staticmethod
    def join(readings: Iterable["Reading"]) -> "Reading":
        """All that the readings hold, in their order."""
        parts = list(readings)
        names = [each.name for each in fields(Reading) if each.name != "texts"]
        texts = {file: text for part in parts for file, text in part.texts.items()}
        joined = {name: tuple(each for part in parts for each in getattr(part, name)) for name in names}
        return Reading(texts=texts, **joined)

    @property
    def manifests(self) -> tuple[Manifest, ...]:
        return tuple(manifest for each in self.installations for manifest in each.manifests)


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """What was read together, with the clusters that it is checked against."""

    reading: Reading
    target: Target
    bundle: bool = False
    """Whether the installations are the releases of one bundle."""
    targets_of: Callable[[str], Sequence[Target]] = lambda file: ()
    """The bundles that a file is checked against. If there is none, `target` stands."""
    lists_gaps: bool = True
    """Whether the report says what could not be checked."""
