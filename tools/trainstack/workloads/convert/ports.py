"""A job's ports, which Trainer's own would otherwise replace or displace."""

import re
from dataclasses import dataclass

from trainstack.kube.manifest import Object
from trainstack.trainer.constants import RENDEZVOUS_PORT
from trainstack.trainer.pods import command_line, find
from trainstack.trainer.versions import Behaviour, TrainerVersion
from trainstack.workloads.convert.addresses import RENDEZVOUS_FLAG
from trainstack.workloads.convert.roles import ReplicaRole
from trainstack.workloads.convert.source import Count, OldJob
from trainstack.workloads.kubeflow import PYTORCH_PORT

_OPERATORS_DEFAULT = 23456
_GIVEN_TO_TORCHRUN = re.compile(rf"(?i)master[-_]port[= ]\S+|{RENDEZVOUS_FLAG}\S+")


@dataclass(frozen=True)
class Rendezvous:
    """The port at which a PyTorchJob's pods meet."""

    number: Count
    is_fixed: bool
    """Whether more than MASTER_PORT depends on it, so that torchrun can't move to Trainer's port."""


def rendezvous(source: OldJob, roles: list[ReplicaRole]) -> Rendezvous:
    declared = find(roles[0].main.get("ports", ()), PYTORCH_PORT)
    number = declared.get("containerPort", _OPERATORS_DEFAULT) if declared else _OPERATORS_DEFAULT
    mention = re.compile(rf"(?<![\w.-]){re.escape(str(number))}(?![\w.])|{PYTORCH_PORT}")
    services = [each.data.get("spec") for each in source.neighbours("Service")]
    if PYTORCH_PORT in repr(services) or any(_is_tied(role, mention, number) for role in roles):
        for role in roles:
            if not find(role.main.get("ports", ()), PYTORCH_PORT):  # The operator added it.
                role.main.setdefault("ports", []).append({"name": PYTORCH_PORT, "containerPort": number})
        return Rendezvous(number, is_fixed=True)
    is_known = declared or any(mention.search(_program(role.main)) for role in roles)
    return Rendezvous(number if is_known else RENDEZVOUS_PORT, is_fixed=False)


def _is_tied(role: ReplicaRole, mention: re.Pattern[str], number: Count) -> bool:
    """Whether the node, a probe, a hook or another container relies on the port, or on Trainer's."""
    ports = role.main.get("ports", ())
    if role.pod.get("hostNetwork") or "hostPort" in (find(ports, PYTORCH_PORT) or {}):
        return True
    replaced = find(ports, RENDEZVOUS_PORT, "containerPort") or {}
    if replaced.get("name", PYTORCH_PORT) != PYTORCH_PORT or "hostPort" in replaced:
        return True
    others = [each for _, each in role.containers() if each is not role.main]
    checks = [value for field, value in role.main.items() if field.endswith("Probe") or field == "lifecycle"]
    if mention.search(repr([others, checks])):
        return True
    # As in `until nc -z HOST 23456; do sleep 1; done; torchrun train.py`.
    program = _program(role.main)
    is_moved = number != RENDEZVOUS_PORT and re.search(r"torchrun|torch\.distributed\.", program)
    return bool(is_moved and mention.search(program) and not _GIVEN_TO_TORCHRUN.search(program))


def _program(container: Object) -> str:
    return " ".join([*command_line(container), *(each.get("value", "") for each in container.get("env", ()))])


def without_operators(container: Object) -> Object:
    """The container, less the port whose only use was to set MASTER_PORT."""
    ports = [each for each in container.get("ports", ()) if each.get("name") != PYTORCH_PORT]
    others = {field: value for field, value in container.items() if field != "ports"}
    return {**others, "ports": ports} if ports else others


def keep_apart(source: OldJob, role: ReplicaRole, version: TrainerVersion, *, gets_trainers: bool) -> None:
    """Some versions take two ports without a name for one. Trainer's own has none."""
    if version.has(Behaviour.KEEPS_UNNAMED_PORTS):
        return
    for path, container in role.containers():
        unnamed = [each for each in container.get("ports", ()) if not each.get("name")]
        if gets_trainers and container is role.main:
            unnamed = [each for each in unnamed if each.get("containerPort") != RENDEZVOUS_PORT]
        elif len(unnamed) < 2:
            continue
        for at, port in enumerate(unnamed):
            port["name"] = f"unnamed-{at}"
            message = f"Each port gets a name, as Trainer {version} takes two that have none for one."
            source.note((*path, "ports"), message)
