"""A job that is being converted, and the cluster that it goes to.

The job is the `Job` that lint checks. Here it also learns which of its fields were used, so that none is
dropped unnamed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trainstack.bundlefile.teams import Team
from trainstack.documents import FieldPath, Location, TrainstackError, dig, format_path
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.violations import shown
from trainstack.trainer.constants import ANCESTOR_LABEL, CLUSTER_RUNTIME, NAMESPACED_RUNTIME, NODE, POD_PATH
from trainstack.trainer.model import Runtime
from trainstack.trainer.pods import find
from trainstack.workloads.model import Job, whole_number
from trainstack.workloads.scope import Scope

Count = int | str
"""A number, or the placeholder that stands for one."""

FILL_IN = "Fill it in first: envsubst < FILE | trainstack convert -"
_PLACEHOLDER = re.compile(r"\$\{?[A-Za-z_]")


def has_placeholder(value: object) -> bool:
    """Whether it is text with `$NAME` or `${NAME}` in it."""
    return isinstance(value, str) and bool(_PLACEHOLDER.search(value))


def is_known(namespace: str) -> bool:
    return bool(namespace) and not has_placeholder(namespace)


def pod_of(runtime: Runtime, job: str = NODE) -> Object:
    return dict(dig(find(runtime.jobs, job), *POD_PATH, default={}))


@dataclass(frozen=True)
class Destination:
    """The cluster that the jobs move to."""

    scope: Scope
    """Its `objects` are the inputs."""
    teams: tuple[Team, ...]
    own_runtimes: bool
    """Whether each job gets a runtime of its own, even if one of the bundle's would do."""

    @cached_property
    def runtimes(self) -> dict[str, list[Runtime]]:
        """The bundle's, by kind."""
        found: dict[str, list[Runtime]] = {CLUSTER_RUNTIME: [], NAMESPACED_RUNTIME: []}
        for each in self.scope.installed:
            if each.kind in found and (data := self.scope.stored(each)):
                found[each.kind].append(Runtime(data, each.data))
        return found

    def shared(self, policy: str, team: Team | None = None) -> list[Runtime]:
        """The runtimes that leave the command and the resources to the job. The usual one is the first."""
        runtimes = self.runtimes[CLUSTER_RUNTIME]
        if team and team.has_own_runtimes:
            names = {each.name for each in runtimes}
            copies = (each for each in self.runtimes[NAMESPACED_RUNTIME] if each.name in names)
            runtimes = [each for each in copies if each.data["metadata"].get("namespace") == team.name]
        fitting = (each for each in runtimes if each.policy == policy and _is_general(each))
        return sorted(fitting, key=lambda each: each.name != f"{policy}-distributed")


def _is_general(runtime: Runtime) -> bool:
    jobs = [job for job in runtime.jobs if dig(job, "template", "metadata", "labels", ANCESTOR_LABEL)]
    if len(jobs) != 1 or runtime.is_flux_launch or not pod_of(runtime):
        return False
    main = find(dig(jobs[0], *POD_PATH, "containers", default=()), NODE) or {"command": "none"}
    return not (main.get("command") or main.get("args") or dig(main, "resources", "limits"))


@dataclass(frozen=True)
class Difference:
    """A way in which a TrainJob is not the job that it came from."""

    location: Location
    object: str
    path: str
    message: str
    is_loss: bool
    """Whether the field has no equal, or may mean something else now. Otherwise it has a new form."""


class OldJob:
    """A job on its way to `target`, with the differences that have been found so far."""

    def __init__(self, job: Job, target: Destination, refused: Sequence[str] = ()) -> None:
        self.job, self.manifest = job, job.manifest
        self.target, self.version = target, job.scope.trainer
        self.refused = refused
        """What lint has refused of it on a runtime of the bundle."""
        namespace = job.manifest.namespace
        self.team = next((each for each in target.teams if each.name == namespace), None)
        queued = {each.namespace for each in job.scope.installed if each.kind == "LocalQueue"}
        self.has_queue = namespace in queued if is_known(namespace) else bool(queued)
        """Whether the bundle has a queue in its namespace. One that is not known may be any."""
        self.differences: list[Difference] = []
        self._taken: set[FieldPath] = set()

    def neighbours(self, kind: str) -> list[Manifest]:
        """The inputs of that kind that may go to the job's namespace."""
        own, inputs = self.manifest.namespace, self.job.scope.objects
        return [each for each in inputs if each.kind == kind and (not own or each.namespace in ("", own))]

    def peek(self, *path: str | int) -> Any:
        return dig(self.manifest.data, *path)

    def take(self, *path: str | int) -> Any:
        """The value of a field, for which the caller now answers. None if it is absent."""
        self._taken.add(path)
        return self.peek(*path)

    def text(self, *path: str | int) -> str | None:
        value = self.take(*path)
        if value is not None and not isinstance(value, str):
            raise self.refusal(path, "it must be text", "Put it in quotes.")
        return value

    def flag(self, *path: str | int) -> bool:
        value = self.take(*path)
        if value is not None and not isinstance(value, bool):
            raise self.refusal(path, "it must be true or false")
        return bool(value)

    def count(self, *path: str | int) -> Count | None:
        value = self.take(*path)
        if not (value is None or whole_number(value, -1) >= 0 or has_placeholder(value)):
            raise self.refusal(path, f"it must be a whole number, not {shown(value)}")
        return value  # type: ignore[no-any-return]

    def number(self, count: Count, path: FieldPath, use: str) -> int:
        """A count to calculate with. `use` says what for."""
        if isinstance(count, str):
            raise self.refusal(path, f"{count} is a placeholder, and {use}", FILL_IN)
        return count

    def lose(self, path: FieldPath, message: str) -> None:
        self.note(path, message, is_loss=True)

    def note(self, path: FieldPath, message: str, *, is_loss: bool = False) -> None:
        where, title = self.manifest.locate(path), self.manifest.title
        self.differences.append(Difference(where, title, format_path(path), message, is_loss))

    def refusal(self, path: FieldPath, cause: str, remedy: str | None = None) -> TrainstackError:
        cause = f"{self.manifest.title} can't be converted: {format_path(path)}: {cause}"
        return TrainstackError(cause, self.manifest.locate(path), remedy)

    def untaken(self, path: FieldPath = ()) -> Iterator[FieldPath]:
        """The fields that say something, and that nobody has answered for."""
        value = self.peek(*path)
        if path in self._taken or value in (None, {}, []):
            return
        if isinstance(value, dict) and any(each[: len(path)] == path for each in self._taken):
            for key in value:
                yield from self.untaken((*path, key))
        else:
            yield path
