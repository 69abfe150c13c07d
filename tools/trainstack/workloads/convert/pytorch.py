"""A PyTorchJob. Its programs keep the variables that Training Operator 1.9 gave them."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace

from trainstack.documents import FieldPath
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import JOBSET_NAME_LABEL, NODE, RENDEZVOUS_PORT
from trainstack.trainer.gang import VOLCANO_QUEUE
from trainstack.trainer.pods import command_line, env, find, rank_env
from trainstack.trainer.policies import torchtune
from trainstack.trainer.policies.torch import RESERVED_ENV
from trainstack.trainer.versions import Behaviour
from trainstack.workloads.convert import fitting, ports
from trainstack.workloads.convert import target as targets
from trainstack.workloads.convert.addresses import Addresses, define_namespace, endpoint_variables
from trainstack.workloads.convert.roles import ReplicaRole, drop_refused_variables, read_roles, set_variables
from trainstack.workloads.convert.source import Count, OldJob, has_placeholder
from trainstack.workloads.convert.target import BACKOFF_PATH, Destination, Plan, Shortfall
from trainstack.workloads.kubeflow import MASTER, PYTORCH_PORT, WORKER

_ELASTIC: FieldPath = ("spec", "elasticPolicy")
_GANG: FieldPath = ("spec", "runPolicy", "schedulingPolicy")
_SET_WITH_A_MASTER = ("PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
_WORKER_JOB = "worker"
_NAME_VARIABLE = "JOBSET_NAME"


@dataclass(frozen=True)
class _TorchShape:
    roles: list[ReplicaRole]
    """The master comes first."""
    nodes: Count
    processes: Count | None
    """None stands for one on each GPU."""
    port: ports.Rendezvous
    is_split: bool
    """Whether the master's pod differs from the workers', so that each needs a replicated job."""

    @property
    def has_torch_policy(self) -> bool:
        """Trainer's knows only one job, and only its own port. Without it we set its variables."""
        return not (self.is_split or self.port.is_fixed)


def convert(source: OldJob, target: Destination) -> tuple[Plan, list[ReplicaRole]]:
    shape = _shape(source)
    addresses = Addresses(source, lambda name, index: _host(source, shape, name, index))
    addresses.doubt_other_objects()
    variables = _variables(source, shape, addresses)
    for role in shape.roles:
        addresses.follow(role)
        drop_refused_variables(source, role, is_queued=target.has_queue(source.manifest.namespace))
        _give_variables(source, role, variables)
        define_namespace(role)
    roles = deepcopy(shape.roles)
    return _split(source, shape, target) if shape.is_split else _joined(source, shape, target), roles


def _shape(source: OldJob) -> _TorchShape:
    roles = list(read_roles(source, dict.fromkeys((MASTER, WORKER), "pytorch")).values())
    first, last = roles[0], roles[-1]
    if first.name == MASTER and first.replicas != 1:
        raise source.refusal((*first.path, "replicas"), "a job has one master")
    port = ports.rendezvous(source, roles)
    nodes = last.replicas
    if first is not last:
        nodes = 1 + source.number(nodes, (*last.path, "replicas"), "numNodes is one more, for the master")
    elif source.peek(*_ELASTIC) is not None:
        nodes = _enough_to_start(source, last)
    shape = _TorchShape(roles, nodes, None, port, _likeness(first, port) != _likeness(last, port))
    return replace(shape, processes=_processes(source, shape))


def _likeness(role: ReplicaRole, port: ports.Rendezvous) -> tuple[object, ...]:
    """What two roles must share to be one Job."""
    main = role.main if port.is_fixed else ports.without_operators(role.main)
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
        source.lose(
            path, "Trainer starts a process for each GPU, or else for each CPU that the pod asks for."
        )
    elif asks_torchrun and not has_gpus:
        source.note(
            path, "torchrun now starts a process for each CPU that the pod asks for, not of the node."
        )
    return None


def _host(source: OldJob, shape: _TorchShape, role: str, index: int) -> str | None:
    if not any(each.name == role and each.has_pod(index) for each in shape.roles):
        return None
    name = source.manifest.name or f"$({_NAME_VARIABLE})"
    if role == shape.roles[0].name:
        return f"{name}-{NODE}-0-{index}.{name}"
    return (
        f"{name}-{_WORKER_JOB}-{index}-0.{name}" if shape.is_split else f"{name}-{NODE}-0-{index + 1}.{name}"
    )


def _variables(source: OldJob, shape: _TorchShape, addresses: Addresses) -> list[Object]:
    """What the operator set, and Trainer doesn't."""
    variables = [env("PYTHONUNBUFFERED", 1)]
    if not source.manifest.name:
        variables.append(_from_label(_NAME_VARIABLE, JOBSET_NAME_LABEL))
    address = str(_host(source, shape, shape.roles[0].name, 0))
    # Each worker of a split job is a Job, so that JobSet counts them on from the master.
    rank = _from_label("RANK", "jobset.sigs.k8s.io/job-global-index") if shape.is_split else rank_env("RANK")
    if shape.roles[0].name == MASTER:
        processes = 1 if source.peek(*_ELASTIC, "nProcPerNode") else shape.processes or 1
        size = processes
        if shape.nodes != 1:
            use = "WORLD_SIZE is a multiple of it"
            size = int(shape.nodes) * source.number(processes, ("spec", "nprocPerNode"), use)
        first = shape.roles[0]
        is_endpoint = endpoint_variables(first.main)
        variables += [
            env("MASTER_ADDR", addresses.in_full(address, first.main_path()) if is_endpoint else address),
            env("MASTER_PORT", shape.port.number),
            env("WORLD_SIZE", size),
            rank,
        ]
    if not shape.has_torch_policy:
        variables += [
            env("PET_NNODES", shape.nodes),
            env("PET_NPROC_PER_NODE", shape.processes or source.peek("spec", "nprocPerNode") or "auto"),
            {**rank, "name": "PET_NODE_RANK"},
            env("PET_MASTER_ADDR", address),
            env("PET_MASTER_PORT", shape.port.number),
        ]
    return [*variables, *_elastic_variables(source, shape, addresses, address)]


def _from_label(name: str, label: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{label}']"}}}


def _elastic_variables(source: OldJob, shape: _TorchShape, addresses: Addresses, first: str) -> list[Object]:
    if source.peek(*_ELASTIC) is None:
        return []
    for field in ("minReplicas", "maxReplicas"):
        if source.count(*_ELASTIC, field) not in (None, shape.nodes):
            message = (
                f"A TrainJob has a fixed size: it trains on all its nodes ({shape.nodes}), or not at all."
            )
            source.lose((*_ELASTIC, field), message)
    if source.peek(*_ELASTIC, "standalone") is False:
        source.take(*_ELASTIC, "standalone")
    if written := source.text(*_ELASTIC, "rdzvHost"):
        host = addresses.of_host_field(written, (*_ELASTIC, "rdzvHost"))
    else:
        host = addresses.in_full(first, _ELASTIC)
    options = maps_in(source.take(*_ELASTIC, "rdzvConf"))
    values = {
        "PET_RDZV_ENDPOINT": f"{host}:{source.count(*_ELASTIC, 'rdzvPort') or shape.port.number}",
        "PET_RDZV_BACKEND": source.text(*_ELASTIC, "rdzvBackend") or "c10d",
        "PET_RDZV_ID": source.text(*_ELASTIC, "rdzvId"),
        "PET_RDZV_CONF": ",".join(f"{each.get('key', '')}={each.get('value', '')}" for each in options)
        or None,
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


def _joined(source: OldJob, shape: _TorchShape, target: Destination) -> Plan:
    """The master is pod 0 of one Job."""
    role, gang = shape.roles[0], _gang(source, shape)
    trainer: Object = {"numNodes": shape.nodes}
    if shape.processes and shape.has_torch_policy:
        trainer["numProcPerNode"] = shape.processes
    if role.main.get("command") == torchtune.COMMAND:
        message = "`run` moves to the arguments, as Trainer rewrites a command that is just `tune run`."
        source.note(role.main_path("command"), message)
        role.main["args"] = [role.main["command"].pop(), *role.main.get("args", ())]
    trainer |= targets.take_trainer_fields(role.main, "image", "command", "args", "env", "resources")
    own_gaps = ["schedulingPolicy"] * bool(gang) + ["its own rendezvous port"] * shape.port.is_fixed
    portless = deepcopy(role)
    portless.pod["containers"][0] = ports.without_operators(portless.main)
    job = fitting.Candidate("torch", trainer, {NODE: portless}, lambda runtime: own_gaps)
    found = fitting.on_shared_runtime(source, job, target)
    is_trainers = shape.has_torch_policy and shape.port.number == RENDEZVOUS_PORT
    if (isinstance(found, Plan) or is_trainers) and portless.main != role.main:
        message = f"Nothing refers to {PYTORCH_PORT}, so it is left out. MASTER_PORT keeps its number."
        source.note(role.main_path("ports"), message)
        role = portless
    if isinstance(found, Plan):
        return found
    ports.keep_apart(source, role, target.version, gets_trainers=shape.has_torch_policy)
    policy = {"torch": _torch_policy(source, role, target)} if shape.has_torch_policy else {}
    base, backoff = target.model("torch"), _backoff(source, role)
    jobs = [targets.replicated_job(source, NODE, role, base, backoff=backoff, is_trainer=True)]
    return Plan(
        trainer, _runtime({"mlPolicy": {"numNodes": 1, **policy}}, gang, replicatedJobs=jobs), gaps=found
    )


def _torch_policy(source: OldJob, role: ReplicaRole, target: Destination) -> Object:
    others = [each["name"] for each in role.pod["containers"][1:]]
    if others and target.version.has(Behaviour.HAS_ENV_INJECTION):
        return {"envInjection": {"targets": [{"jobName": NODE, "containerNames": others}]}}
    if others:
        source.lose((*role.path, "template"), "Trainer's PET_ variables reach the main container alone.")
    return {}


def _split(source: OldJob, shape: _TorchShape, target: Destination) -> Plan:
    source.note(("spec",), "It gets a runtime of its own, as its master's pod differs from its workers'.")
    (master, worker), base, gang = shape.roles, target.model("torch"), _gang(source, shape)
    for role in shape.roles:
        ports.keep_apart(source, role, target.version, gets_trainers=False)
    jobs = [
        targets.replicated_job(
            source, name, role, base, backoff=_backoff(source, role), is_trainer=role is master
        )
        for name, role in ((NODE, master), (_WORKER_JOB, worker))
    ]
    jobs[1] = {"name": _WORKER_JOB, "replicas": worker.replicas, **jobs[1]}
    if source.peek(*BACKOFF_PATH):
        source.lose(BACKOFF_PATH, "It now counts the restarts of each pod, and not of all together.")
    # To end with the master, as the operator did, JobSet would delete workers that are still saving.
    runtime = _runtime({}, gang, replicatedJobs=jobs)
    return Plan({}, runtime, gaps=(Shortfall("a master that differs from the workers"),))


def _backoff(source: OldJob, role: ReplicaRole) -> Count | None:
    """The operator failed a job with its first failed pod, if the pods don't restart."""
    limit = source.count(*BACKOFF_PATH)
    return None if role.restart_policy == "Never" else limit


def _gang(source: OldJob, shape: _TorchShape) -> Object:
    """A part of a runtime's spec. Only Volcano reads the queue, and only coscheduling the timeout."""
    if shape.is_split:
        return {}  # Trainer would count one pod of the workers.
    gang: Object = {}
    if queue := source.text(*_GANG, "queue"):
        gang = {"podGroupPolicy": {"volcano": {}}, "metadata": {"annotations": {VOLCANO_QUEUE: queue}}}
        shape.roles[0].pod.setdefault("schedulerName", "volcano")
    elif timeout := source.count(*_GANG, "scheduleTimeoutSeconds"):
        gang = {"podGroupPolicy": {"coscheduling": {"scheduleTimeoutSeconds": timeout}}}
    if gang and source.peek(*_GANG, "minAvailable") == shape.nodes:
        source.take(*_GANG, "minAvailable")
    return gang


def _runtime(head: Object, gang: Object, **job_set: object) -> Object:
    template = {"metadata": gang["metadata"], "spec": job_set} if "metadata" in gang else {"spec": job_set}
    return {**head, **({"podGroupPolicy": gang["podGroupPolicy"]} if gang else {}), "template": template}
