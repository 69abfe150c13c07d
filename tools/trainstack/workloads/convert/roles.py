"""The roles of a job, such as Master and Worker, with their pods as a TrainJob must have them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, did_you_mean, dig, scalars_in
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.manifest import Object, as_map
from trainstack.kube.native.pods import APP_ARMOR
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import SchemaRule, field_name
from trainstack.kueue.policies import VISIBLE_DEVICES, shows_gpus
from trainstack.trainer.constants import NODE, RENDEZVOUS_PORT
from trainstack.trainer.pods import field_env, find
from trainstack.trainer.versions import Behaviour
from trainstack.workloads import kubeflow
from trainstack.workloads.convert.source import Count, OldJob, has_placeholder
from trainstack.workloads.model import INVALID_POD

NAMESPACE_VARIABLE = "TRAINJOB_NAMESPACE"
_RESTART_POLICIES = ("Never", "OnFailure", "Always", "ExitCode")
_FREE_TEXT = frozenset({"command", "args", "env", "httpHeaders", "annotations"})
"""Fields whose values no message may quote."""
_WANTED = {"string": "text, so put it in quotes", "array": "a list", "object": "a map"}


@dataclass
class ReplicaRole:
    name: str
    path: FieldPath
    replicas: Count
    restart_policy: str
    metadata: Object
    """The pods' labels and annotations."""
    pod: Object
    """Their spec, less the restart policy. The main container is the first, and is called `node`."""
    main_index: int
    """Where the job has that container."""

    @property
    def main(self) -> Object:
        container: Object = self.pod["containers"][0]
        return container

    def has_pod(self, index: int) -> bool:
        """With a placeholder for their number, it may."""
        return isinstance(self.replicas, str) or index < self.replicas

    def main_path(self, *rest: str | int) -> FieldPath:
        return (*self.path, "template", "spec", "containers", self.main_index, *rest)

    def containers(self) -> Iterator[tuple[FieldPath, Object]]:
        """Its containers and init containers, each after its path in the job."""
        spec, own = (*self.path, "template", "spec"), self.pod["containers"]
        written = sorted(range(len(own)), key=lambda at: at != self.main_index)
        yield from (((*spec, "containers", at), each) for at, each in zip(written, own, strict=True))
        for at, each in enumerate(self.pod.get("initContainers", ())):
            yield (*spec, "initContainers", at), each

    def drop_refused_variables(self, source: OldJob) -> None:
        """Trainer refuses a name twice, and a bundle's queue refuses a way to GPUs that it hasn't charged."""
        for path, container in self.containers():
            last = {each["name"]: each for each in container.get("env", ())}
            if len(last) < len(container.get("env", ())):
                source.note((*path, "env"), "Of two variables of one name, only the last is kept.")
            if source.has_queue and shows_gpus(last.get(VISIBLE_DEVICES, {})):
                del last[VISIBLE_DEVICES]
                message = f"A queue refuses {VISIBLE_DEVICES}, so it is left out. The container sees the GPUs"
                source.lose((*path, "env"), f"{message} that it asks for.")
            if "env" in container:
                container["env"] = list(last.values())

    def define_namespace(self) -> None:
        """Where an address needs it. Kubernetes expands a variable only after it is set."""
        for _, container in self.containers():
            if f"$({NAMESPACE_VARIABLE})" in repr(container):
                container["env"] = [
                    field_env(NAMESPACE_VARIABLE, "metadata.namespace"),
                    *container.get("env", ()),
                ]

    def keep_ports_apart(self, source: OldJob, *, gets_trainers: bool) -> None:
        """Some versions take two ports without a name for one. Trainer's own has none."""
        if source.version.has(Behaviour.KEEPS_UNNAMED_PORTS):
            return
        for path, container in self.containers():
            unnamed = [each for each in container.get("ports", ()) if not each.get("name")]
            if gets_trainers and container is self.main:
                unnamed = [each for each in unnamed if each.get("containerPort") != RENDEZVOUS_PORT]
            elif len(unnamed) < 2:
                continue
            for at, port in enumerate(unnamed):
                port["name"] = f"unnamed-{at}"
                message = (
                    f"Each port gets a name, as Trainer {source.version} takes two that have none for one."
                )
                source.note((*path, "ports"), message)


def read_roles(source: OldJob, main_containers: dict[str, str | None]) -> dict[str, ReplicaRole]:
    """`main_containers` has the kind's roles, each with its main container's name, or else the first."""
    path = kubeflow.ROLES_PATH[source.manifest.kind]
    given = as_map(source.peek(*path))
    for name in given:
        if name not in main_containers:
            if stray := next((each for each in source.job.faults if each.path == (*path, name)), None):
                raise source.refusal(stray.path, stray.message)
            hint = did_you_mean(name, list(main_containers), listing="Roles")
            raise source.refusal((*path, name), "there is no such role", hint)
    roles = [_role(source, (*path, name), main) for name, main in main_containers.items() if name in given]
    if not any(role.replicas for role in roles):
        raise source.refusal(path, "the job has no pods")
    return {role.name: role for role in roles if role.replicas}


def set_variables(container: Object, variables: list[Object]) -> None:
    """As an operator does: after the container's own, and in place of any of the same name."""
    names = {each["name"] for each in variables}
    container["env"] = [*(each for each in container.get("env", ()) if each["name"] not in names), *variables]


def _role(source: OldJob, path: FieldPath, main_name: str | None) -> ReplicaRole:
    manifest, name = source.manifest, str(path[-1])
    replicas = source.count(*path, "replicas")
    source.text(*path, "restartPolicy")
    if (policy := kubeflow.restart_policy(manifest, name)) not in _RESTART_POLICIES:
        raise source.refusal((*path, "restartPolicy"), f"it must be one of {', '.join(_RESTART_POLICIES)}")
    template = _template(source, (*path, "template"))
    pod, metadata = template.get("spec", {}), template.get("metadata", {})
    if not pod.get("containers"):
        raise source.refusal((*path, "template"), "the pod has no containers")
    pod.pop("restartPolicy", None)  # The role's took its place.
    for field in ("hostname", "subdomain"):
        if pod.pop(field, None) and not kubeflow.uses_ssh(manifest):
            source.lose((*path, "template", "spec", field), "JobSet names the pods itself.")
    for field in sorted(metadata.keys() - {"labels", "annotations"}):
        source.note((*path, "template", "metadata", field), "It is left out, as it never reached the pods.")
    marks = {key: metadata[key] for key in ("labels", "annotations") if metadata.get(key)}
    main = find(pod["containers"], main_name) or pod["containers"][0]
    count = kubeflow.default_replicas(manifest, name) if replicas is None else replicas
    role = ReplicaRole(name, path, count, policy, marks, pod, pod["containers"].index(main))
    _make_main(source, role, main)
    return role


def _make_main(source: OldJob, role: ReplicaRole, main: Object) -> None:
    others = [each for each in role.pod["containers"] if each is not main]
    if find((*others, *role.pod.get("initContainers", ())), NODE):
        cause = f"Trainer needs the name '{NODE}' for the main container, and another one has it"
        raise source.refusal((*role.path, "template"), cause, "Rename that one.")
    old, main["name"] = main["name"], NODE
    role.pod["containers"] = [main, *others]
    for path, value in scalars_in(role.pod):
        if path[-2:] == ("resourceFieldRef", "containerName") and value == old:
            dig(role.pod, *path[:-1])["containerName"] = NODE
    if APP_ARMOR + old in (annotations := role.metadata.get("annotations", {})):
        annotations[APP_ARMOR + NODE] = annotations.pop(APP_ARMOR + old)


def _template(source: OldJob, path: FieldPath) -> Object:
    """A copy with the types of a pod template, but for placeholders."""
    written, root = source.take(*path), TYPES.named("core.v1.PodTemplateSpec")
    for fault in source.job.faults:
        if fault.path[: len(path)] != path or fault.rule == INVALID_POD:
            continue  # The new pods may be valid where the old were not, and lint checks those.
        inner = fault.path[len(path) :]
        node = root.at(inner)
        if fault.rule == SchemaRule.UNKNOWN_FIELD and "env" in inner[-3:-2]:
            # In `{name: A, value: b,c}` the key c is a part of the value, so it is not shown.
            message = "The variable has a key other than name, value and valueFrom. Put its value in quotes."
            source.lose(fault.path[:-1], message)
        elif fault.rule == SchemaRule.UNKNOWN_FIELD:
            source.lose(fault.path, fault.message)
        elif not (has_placeholder(dig(written, *inner)) and node and node.type not in ("object", "array")):
            cause = fault.message.rstrip(".")
            if _FREE_TEXT.intersection(inner) and fault.rule != SchemaRule.MISSING_FIELD:
                cause = (
                    f"{field_name(inner)} must be {_WANTED.get(str(node and node.type), 'of another type')}"
                )
            raise source.refusal(fault.path, cause)
    return dict(_known_part(root, written or {}))


def _known_part(node: Node, value: Any) -> Any:
    """Without nulls and unknown fields, which the API server prunes."""
    if isinstance(value, list):
        return [_known_part(node.items, item) for item in value if item is not None]
    if isinstance(value, dict):
        children = ((key, node.fields.get(key, node.values), child) for key, child in value.items())
        return {key: _known_part(field, x) for key, field, x in children if field and x is not None}
    # A custom resource takes a fraction only as text.
    return str(value) if node.format == "quantity" and isinstance(value, float) else value
