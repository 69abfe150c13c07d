"""A PyTorchJob. Its programs keep the variables that Training Operator 1.9 gave them."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace

from trainstack.documents import FieldPath, merge
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import JOBSET_NAME_LABEL, NODE, RENDEZVOUS_PORT
from trainstack.trainer.gang import VOLCANO_QUEUE
from trainstack.trainer.pods import command_line, env, field_env, find, rank_env
from trainstack.trainer.policies import torchtune
from trainstack.trainer.policies.torch import RESERVED_ENV
from trainstack.trainer.versions import Behaviour
from trainstack.workloads.convert import fitting
from trainstack.workloads.convert.addresses import (
    RENDEZVOUS_FLAG,
    Addresses,
    endpoint_variables,
)
from trainstack.workloads.convert.fitting import BACKOFF_PATH, Plan, Shortfall
from trainstack.workloads.convert.roles import ReplicaRole, read_roles, set_variables
from trainstack.workloads.convert.source import Count, OldJob, has_placeholder
from trainstack.workloads.kubeflow import MASTER, PYTORCH_PORT, WORKER

_ELASTIC: FieldPath = ("spec", "elasticPolicy")
_GANG: FieldPath = ("spec", "runPolicy", "schedulingPolicy")
_SET_WITH_A_MASTER = ("PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
_WORKER_JOB = "worker"
_OPERATORS_PORT = 23456
_GIVEN_TO_TORCHRUN = re.compile(rf"(?i)master[-_]port[= ]\S+|{RENDEZVOUS_FLAG}\S+")
_JOB_INDEX = "metadata.labels['jobset.sigs.k8s.io/job-global-index']"
_NAME_VARIABLE = "JOBSET_NAME"


@dataclass(frozen=True)
class _TorchShape:
    roles: list[ReplicaRole]
    """The master comes first."""
    nodes: Count
    processes: Count | None
    """None stands for one on each GPU."""
    port: Count
    is_port_fixed: bool
    """Whether more than MASTER_PORT depends on it, so that torchrun can't move to Trainer's port."""
    is_split: bool
    """Whether the master's pod differs from the workers', so that each needs a replicated job."""

    @property
    def has_torch_policy(self) -> bool:
        """Trainer's knows only one job, and only its own port. Without it we set its variables."""
        return not (self.is_split or self.is_port_fixed)


def convert(source: OldJob) -> tuple[Plan, list[ReplicaRole]]:
    shape = _shape(source)
    addresses = Addresses(source, lambda name, index: _host(source, shape, name, index))
    addresses.doubt_other_objects()
    variables = _variables(source, shape, addresses)
    for role in shape.roles:
        addresses.follow(role)
        role.drop_refused_variables(source)
        _give_variables(source, role, variables)
        role.define_namespace()
    roles = deepcopy(shape.roles)
    return _split(source, shape) if shape.is_split else _joined(source, shape), roles


def _shape(source: OldJob) -> _TorchShape:
    roles = list(read_roles(source, dict.fromkeys((MASTER, WORKER), "pytorch")).values())
    first, last = roles[0], roles[-1]
    if first.name == MASTER and first.replicas != 1:
        raise source.refusal((*first.path, "replicas"), "a job has one master")
    port, is_fixed = _port(source, roles)
    nodes = last.replicas
    if first is not last:
        nodes = 1 + source.number(nodes, (*last.path, "replicas"), "numNodes is one more, for the master")
    elif source.peek(*_ELASTIC) is not None:
        nodes = _enough_to_start(source, last)
    is_split = _likeness(first, is_fixed) != _likeness(last, is_fixed)
    shape = _TorchShape(roles, nodes, None, port, is_fixed, is_split)
    return replace(shape, processes=_processes(source, shape))


def _port(source: OldJob, roles: list[ReplicaRole]) -> tuple[Count, bool]:
    """The port at which the pods meet, and whether it is fixed."""
    declared = find(roles[0].main.get("ports", ()), PYTORCH_PORT)
    number = declared.get("containerPort", _OPERATORS_PORT) if declared else _OPERATORS_PORT
    mention = re.compile(rf"(?<![\w.-]){re.escape(str(number))}(?![\w.])|{PYTORCH_PORT}")
    services = [each.data.get("spec") for each in source.neighbours("Service")]
    if PYTORCH_PORT in repr(services) or any(_is_tied(role, mention, number) for role in roles):
        for role in roles:
            if not find(role.main.get("ports", ()), PYTORCH_PORT):  # The operator added it.
                role.main.setdefault("ports", []).append({"name": PYTORCH_PORT, "containerPort": number})
        return number, True
    is_known = declared or any(mention.search(_program(role.main)) for role in roles)
    return number if is_known else RENDEZVOUS_PORT, False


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


def _without_port(container: Object) -> Object:
    """The container, less the port whose only use was to set MASTER_PORT."""
    ports = [each for each in container.get("ports", ()) if each.get("name") != PYTORCH_PORT]
    others = {field: value for field, value in container.items() if field != "ports"}
    return {**others, "ports": ports} if ports else others


def _likeness(role: ReplicaRole, is_port_fixed: bool) -> tuple[object, ...]:
    """What two roles must share to be one Job."""
    main = role.main if is_port_fixed else _without_port(role.main)
    return {**role.pod, "containers": [main, *role.pod["containers"][1:]]}, role.metadata, role.restart_policy


def _enough_to_start(source: OldJob, worker: ReplicaRole) -> Count:
    """An elastic job may have too few workers to start, and wait for its autoscaler."""
    flag = re.search(r"--nnodes[= ]([0-9]+)\b", " ".join(command_line(worker.main)))
    least = int(flag[1]) if flag else source.peek(*_ELASTIC, "minReplicas")
    if not (isinstance(least, int) and isinstance(worker.replicas, int) and least > worker.replicas):
        return worker.replicas
    source.lose((*worker.path, "replicas"), f"The job needs {least} nodes to start, so it gets that many.")
    return least


def _processes(source: OldJob, shape: _TorchShape) -> Count | None:
    path: FieldPath = ("spec", "nprocPerNode")
    written = source.take(*path)
    if (elastic := source.count(*_ELASTIC, "nProcPerNode")) is not None:
        return elastic
    if has_placeholder(written):
        return str(written)
    if str(written).isascii() and str(written).isdecimal():
        return int(written)
    if written not in (None, "auto", "cpu", "gpu"):
        raise source.refusal(path, "it must be a number, auto, cpu or gpu")
    if not shape.has_torch_policy:
        return None  # torchrun gets the word as it did.
    role = shape.roles[0]
    has_gpus = any("gpu" in name for name in role.main.get("resources", {}).get("limits", ()))
    command = " ".join(command_line(role.main))
    asks_torchrun = ("torchrun" in command or "torch.distributed" in command) and "--nproc" not in command
    if written == "cpu" or (written == "gpu" and not has_gpus):
        message = "Trainer starts a process for each GPU, or else for each CPU that the pod asks for."
        source.lose(path, message)
    elif asks_torchrun and not has_gpus:
        message = "torchrun now starts a process for each CPU that the pod asks for, not of the node."
        source.note(path, message)
    return None


def _host(source: OldJob, shape: _TorchShape, role: str, index: int) -> str | None:
    if not any(each.name == role and each.has_pod(index) for each in shape.roles):
        return None
    name = source.manifest.name or f"$({_NAME_VARIABLE})"
    pod = f"{NODE}-0-{index}"
    if role != shape.roles[0].name:
        pod = f"{_WORKER_JOB}-{index}-0" if shape.is_split else f"{NODE}-0-{index + 1}"
    return f"{name}-{pod}.{name}"


def _variables(source: OldJob, shape: _TorchShape, addresses: Addresses) -> list[Object]:
    """What the operator set, and Trainer doesn't."""
    variables = [env("PYTHONUNBUFFERED", 1)]
    if not source.manifest.name:
        variables.append(field_env(_NAME_VARIABLE, f"metadata.labels['{JOBSET_NAME_LABEL}']"))
    first = shape.roles[0]
    address = str(_host(source, shape, first.name, 0))
    # Each worker of a split job is a Job, so that JobSet counts them on from the master.
    rank = field_env("RANK", _JOB_INDEX) if shape.is_split else rank_env("RANK")
    if first.name == MASTER:
        size = 1 if source.peek(*_ELASTIC, "nProcPerNode") else shape.processes or 1
        if shape.nodes != 1:
            use = "WORLD_SIZE is a multiple of it"
            size = int(shape.nodes) * source.number(size, ("spec", "nprocPerNode"), use)
        is_endpoint = endpoint_variables(first.main)
        variables += [
            env("MASTER_ADDR", addresses.in_full(address, first.main_path()) if is_endpoint else address),
            env("MASTER_PORT", shape.port),
            env("WORLD_SIZE", size),
            rank,
        ]
    if not shape.has_torch_policy:
        variables += [
            env("PET_NNODES", shape.nodes),
            env("PET_NPROC_PER_NODE", shape.processes or source.peek("spec", "nprocPerNode") or "auto"),
            {**rank, "name": "PET_NODE_RANK"},
            env("PET_MASTER_ADDR", address),
            env("PET_MASTER_PORT", shape.port),
        ]
    return [*variables, *_elastic_variables(source, shape, addresses, address)]


def _elastic_variables(source: OldJob, shape: _TorchShape, addresses: Addresses, first: str) -> list[Object]:
    if source.peek(*_ELASTIC) is None:
        return []
    for field in ("minReplicas", "maxReplicas"):
        if source.count(*_ELASTIC, field) not in (None, shape.nodes):
            effect = f"it trains on all its nodes ({shape.nodes}), or not at all"
            source.lose((*_ELASTIC, field), f"A TrainJob has a fixed size: {effect}.")
    if source.peek(*_ELASTIC, "standalone") is False:
        source.take(*_ELASTIC, "standalone")
    if written := source.text(*_ELASTIC, "rdzvHost"):
        host = addresses.in_text(written, (*_ELASTIC, "rdzvHost"))
    else:
        host = addresses.in_full(first, _ELASTIC)
    pairs = maps_in(source.take(*_ELASTIC, "rdzvConf"))
    values = {
        "PET_RDZV_ENDPOINT": f"{host}:{source.count(*_ELASTIC, 'rdzvPort') or shape.port}",
        "PET_RDZV_BACKEND": source.text(*_ELASTIC, "rdzvBackend") or "c10d",
        "PET_RDZV_ID": source.text(*_ELASTIC, "rdzvId"),
        "PET_RDZV_CONF": ",".join(f"{x.get('key', '')}={x.get('value', '')}" for x in pairs) or None,
        "PET_MAX_RESTARTS": source.count(*_ELASTIC, "maxRestarts"),
    }
    return [env(name, value) for name, value in values.items() if value is not None]


def _give_variables(source: OldJob, role: ReplicaRole, variables: list[Object]) -> None:
    had_effect = () if source.peek(*role.path[:-1], MASTER) else _SET_WITH_A_MASTER
    for variable in role.main.get("env", ()):
        name, ours = variable["name"], find(variables, variable["name"])
        if name in had_effect:
            source.lose(role.main_path("env"), f"Trainer sets {name} itself.")
        elif name in RESERVED_ENV or ours not in (None, variable):
            source.note(role.main_path("env"), f"The job's {name} is left out, as the operator overrode it.")
    role.main["env"] = [each for each in role.main.get("env", ()) if each["name"] not in RESERVED_ENV]
    for container in role.pod["containers"]:
        set_variables(container, variables)


def _joined(source: OldJob, shape: _TorchShape) -> Plan:
    """The master is pod 0 of one Job."""
    role, gang = shape.roles[0], _gang(source, shape)
    trainer: Object = {"numNodes": shape.nodes}
    if shape.processes and shape.has_torch_policy:
        trainer["numProcPerNode"] = shape.processes
    if role.main.get("command") == torchtune.COMMAND:
        message = "`run` moves to the arguments, as Trainer rewrites a command that is just `tune run`."
        source.note(role.main_path("command"), message)
        role.main["args"] = [role.main["command"].pop(), *role.main.get("args", ())]
    trainer |= fitting.take_trainer_fields(role.main, "image", "command", "args", "env", "resources")
    own_gaps = ["schedulingPolicy"] * bool(gang) + ["its own rendezvous port"] * shape.is_port_fixed
    portless = deepcopy(role)
    portless.pod["containers"][0] = _without_port(portless.main)
    job = fitting.Candidate("torch", trainer, {NODE: portless}, lambda runtime: own_gaps)
    found = fitting.on_shared_runtime(source, job)
    is_trainers = shape.has_torch_policy and shape.port == RENDEZVOUS_PORT
    if (isinstance(found, Plan) or is_trainers) and portless.main != role.main:
        message = f"Nothing refers to {PYTORCH_PORT}, so it is left out. MASTER_PORT keeps its number."
        source.note(role.main_path("ports"), message)
        role = portless
    if isinstance(found, Plan):
        return found
    role.keep_ports_apart(source, gets_trainers=shape.has_torch_policy)
    policy = {"torch": _torch_policy(source, role)} if shape.has_torch_policy else {}
    jobs = [fitting.replicated_job(source, NODE, role, backoff=_backoff(source, role), is_trainer=True)]
    runtime = merge({"mlPolicy": {"numNodes": 1, **policy}}, gang, fitting.with_jobs(jobs))
    return Plan(trainer, runtime, gaps=found)


def _torch_policy(source: OldJob, role: ReplicaRole) -> Object:
    others = [each["name"] for each in role.pod["containers"][1:]]
    if others and source.version.has(Behaviour.HAS_ENV_INJECTION):
        return {"envInjection": {"targets": [{"jobName": NODE, "containerNames": others}]}}
    if others:
        source.lose((*role.path, "template"), "Trainer's PET_ variables reach the main container alone.")
    return {}


def _split(source: OldJob, shape: _TorchShape) -> Plan:
    source.note(("spec",), "It gets a runtime of its own, as its master's pod differs from its workers'.")
    master, worker = shape.roles
    for role in shape.roles:
        role.keep_ports_apart(source, gets_trainers=False)
    first = fitting.replicated_job(source, NODE, master, backoff=_backoff(source, master), is_trainer=True)
    others = fitting.replicated_job(source, _WORKER_JOB, worker, backoff=_backoff(source, worker))
    jobs = [first, {"name": _WORKER_JOB, "replicas": worker.replicas, **others}]
    if source.peek(*BACKOFF_PATH):
        source.lose(BACKOFF_PATH, "It now counts the restarts of each pod, and not of all together.")
    # It gets no gang, as Trainer would count one pod of the workers.
    # To end with the master, as the operator did, JobSet would delete workers that are still saving.
    return Plan({}, fitting.with_jobs(jobs), gaps=(Shortfall("a master that differs from the workers"),))


def _backoff(source: OldJob, role: ReplicaRole) -> Count | None:
    """The operator failed a job with its first failed pod, if the pods don't restart."""
    limit = source.count(*BACKOFF_PATH)
    return None if role.restart_policy == "Never" else limit


def _gang(source: OldJob, shape: _TorchShape) -> Object:
    """A part of a runtime's spec. Only Volcano reads the queue, and only coscheduling the timeout."""
    gang: Object = {}
    if queue := source.text(*_GANG, "queue"):
        metadata = {"annotations": {VOLCANO_QUEUE: queue}}
        gang = {"podGroupPolicy": {"volcano": {}}, "template": {"metadata": metadata}}
        shape.roles[0].pod.setdefault("schedulerName", "volcano")
    elif timeout := source.count(*_GANG, "scheduleTimeoutSeconds"):
        gang = {"podGroupPolicy": {"coscheduling": {"scheduleTimeoutSeconds": timeout}}}
    if gang and source.peek(*_GANG, "minAvailable") == shape.nodes:
        source.take(*_GANG, "minAvailable")
    return gang
