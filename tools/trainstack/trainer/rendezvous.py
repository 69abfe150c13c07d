"""How a policy's pods meet: a port on the first pod, its address, and variables that a job may not set."""

from collections.abc import Collection, Iterator

from trainstack.documents import FieldPath
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer.constants import NODE, RENDEZVOUS_PORT, TRAINER_PATH
from trainstack.trainer.join import Joined
from trainstack.trainer.model import TrainJob
from trainstack.trainer.pods import find, rank_env
from trainstack.trainer.versions import Behaviour, TrainerVersion

PORT = {"containerPort": RENDEZVOUS_PORT, "protocol": "TCP"}
INDEX = "JOB_COMPLETION_INDEX"
_ENV_PATH = (*TRAINER_PATH, "env")


def master_address(joined: Joined) -> str:
    """The first pod's name, as Trainer assumes it: whatever the job and the subdomain are called."""
    return f"{joined.job.name}-{NODE}-0-0.{joined.job.name}"


def is_configured(joined: Joined) -> bool:
    """Whether the policy sets its variables. Some versions do so only for a job with `spec.trainer`."""
    return "trainer" in joined.job.spec or joined.version.has(Behaviour.CONFIGURES_WITHOUT_TRAINER_SPEC)


def configured_container(joined: Joined) -> Object | None:
    """The container that gets the policy's variables, if any does."""
    return joined.trainer_container if is_configured(joined) else None


def with_index(container: Object) -> Object:
    """The container as an indexed Job makes it, with its pod's index after its own variables."""
    own = container.get("env", ())
    return container if find(own, INDEX) else {**container, "env": [*own, rank_env(INDEX)]}


def same_port(first: Object, second: Object, version: TrainerVersion) -> bool:
    """Whether Trainer takes two ports for one."""
    same_name = first.get("name") == second.get("name")
    same_number = first["containerPort"] == second["containerPort"]
    if not version.has(Behaviour.KEEPS_UNNAMED_PORTS):
        return same_name or same_number
    return (same_name and "name" in first) or (same_number and first["protocol"] == second["protocol"])


def open_port(container: Object, version: TrainerVersion) -> None:
    """Add the rendezvous port, in place of the first that Trainer takes for the same."""
    ports = container.get("ports", [])
    at = next((at for at, port in enumerate(ports) if same_port(port, PORT, version)), len(ports))
    container["ports"] = [*ports[:at], PORT, *ports[at + 1 :]]


def refuse_together(job: TrainJob, reserved: Collection[str]) -> Iterator[Violation]:
    """One refusal for the whole list, as the webhook gives under torch and MPI."""
    if found := {index: each["name"] for index, each in enumerate(job.env) if each["name"] in reserved}:
        yield _refusal(_ENV_PATH, min(found), ", ".join(found.values()))


def refuse_each(job: TrainJob, reserved: Collection[str]) -> Iterator[Violation]:
    """A refusal for each variable, as the webhook gives under XGBoost."""
    for index, each in enumerate(job.env):
        if each["name"] in reserved:
            yield _refusal((*_ENV_PATH, index), index, each["name"])


def _refusal(path: FieldPath, index: int, names: str) -> Violation:
    message = f"Trainer sets {names} itself, and refuses a job that does. Remove it from env."
    return Violation("admission/reserved-env", path, message, anchor=(*_ENV_PATH, index))
