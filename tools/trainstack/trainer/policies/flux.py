"""`mlPolicy.flux`: Trainer's objects, corrected. docs/flux.md gives each difference and its reason."""

from collections.abc import Iterator
from functools import cache

from trainstack.documents import data_root, dig
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer.constants import (
    ANCESTOR_LABEL,
    MAX_NAME,
    NODE,
    NODES_PATH,
    PROCESSES_PATH,
    REF_PATH,
    TRAINER,
    TRAINER_PATH,
)
from trainstack.trainer.join import Joined, Launch, PodSet, RenderError
from trainstack.trainer.model import Runtime
from trainstack.trainer.pods import command_line, env, find, set_env, set_mounts, set_volumes, upsert
from trainstack.trainer.policies import flux_curve
from trainstack.trainer.policies.flux_settings import FluxSettings
from trainstack.trainer.resources import cpu_count, gpu_count
from trainstack.trainer.versions import Behaviour

_TASK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR")
_INSTALLER = "flux-installer"
_SCRIPTS = {"name": "flux-entrypoint", "mountPath": "/etc/flux-config", "readOnly": True}
_INSTALL = {"name": "flux-install", "mountPath": "/mnt/flux"}
_SOFTWARE = {"name": "spack-install", "mountPath": "/opt/software"}
_CURVE = {"name": "flux-curve", "mountPath": "/curve", "readOnly": True}
_SHARED_MEMORY = {"name": "flux-shm", "mountPath": "/dev/shm"}


def apply(joined: Joined) -> Launch:
    """Make the trainer job's pods one Flux instance that runs the job's command."""
    nodes = joined.nodes
    joined.apply_job_env()
    pod_set, container = joined.trainer, joined.trainer_container
    if pod_set is None or container is None:
        wanted = f'a replicated job labelled {ANCESTOR_LABEL}: {TRAINER}, with a container "{NODE}"'
        raise RenderError(REF_PATH, f"Flux has no pods to run in. Give the runtime {wanted}.")
    _check_hostnames(joined, pod_set)
    settings = FluxSettings(joined, container)
    gpus = _gpus(container)
    processes = _processes(joined, gpus)
    settings.check(processes or 1, gpus)
    for name in _TASK_VARIABLES:
        settings.report_override(name, "Flux sets it for each process")
    view = settings.view_image(pod_set.pod, pod_set.original())
    plan = {
        "FLUX_NUM_NODES": nodes,
        "FLUX_PROCS_PER_NODE": processes,
        "FLUX_GPUS_PER_NODE": gpus,
        "FLUX_CPUS_PER_NODE": cpu_count(container.get("resources", {})) or None,
        "FLUX_LEAD_ADDRESS": joined.host(pod_set),
        "FLUX_INSTALLED_VIEW": view,
    }
    _pass_plan(settings, plan)
    command = _wrap_command(container)
    _add_installer(pod_set, container, view)
    _add_volumes(joined, pod_set, container)
    _add_shared_memory(joined, pod_set, container)
    _fail_with_first_pod(joined, pod_set)
    return Launch(processes or 1, _shown_command(nodes, processes or 1, command))


def refusals(joined: Joined) -> Iterator[Violation]:
    if joined.job.trainer.get("numProcPerNode", 1) < 1 and joined.version.has(
        Behaviour.CHECKS_FLUX_PROCESSES
    ):
        message = "Flux needs a process on each node. Set 1 or more."
        yield Violation("admission/process-count", PROCESSES_PATH, message)
    node = joined.named(NODE)
    if node and find(node.pod.get("initContainers", ()), _INSTALLER):
        message = (
            f"Trainer adds an init container '{_INSTALLER}', and the runtime or a patch has one. Rename it."
        )
        path = (*TRAINER_PATH, "initContainers")
        yield Violation("admission/reserved-container", path, message, anchor=REF_PATH)


def _check_hostnames(joined: Joined, pod_set: PodSet) -> None:
    """Brokers find their rank and their lead by the names that JobSet gives to indexed pods."""
    if pod_set.count < 1:
        raise RenderError(NODES_PATH, "Flux needs a node. Set numNodes to 1 or more.")
    job = pod_set.template["template"]["spec"]
    obstacles = {
        "hostNetwork": pod_set.pod.get("hostNetwork"),
        "setHostnameAsFQDN": pod_set.pod.get("setHostnameAsFQDN"),
        "hostnameOverride": pod_set.pod.get("hostnameOverride"),
        "network.enableDNSHostnames: false": joined.spec.get("network", {}).get("enableDNSHostnames")
        is False,
        "completionMode: NonIndexed": job.get("completionMode") == "NonIndexed",
        f"replicas: {pod_set.replicas}": pod_set.replicas != 1,
    }
    for setting, present in obstacles.items():
        if present:
            cause = "Flux brokers find each other by the hostnames of one indexed Job"
            raise RenderError(REF_PATH, f"{cause}. Remove `{setting}` from the runtime.")
    if len(joined.job.name) > (room := joined.name_room(pod_set)):
        cause = f"The pods' names would exceed {MAX_NAME} characters"
        raise RenderError(("metadata", "name"), f"{cause}. Give the TrainJob a name of at most {room}.")


def _gpus(container: Object) -> int | None:
    """The pod's GPUs, or None where they come from a claim and only the pod can count them."""
    resources = container.get("resources", {})
    return gpu_count(resources) or (None if resources.get("claims") else 0)


def _processes(joined: Joined, gpus: int | None) -> int | None:
    """The job's count, else the runtime's, else one for each GPU. None leaves it to the pod."""
    chosen: int | None = joined.job.trainer.get("numProcPerNode", _runtime_processes(joined.runtime))
    if chosen is None:
        return None if gpus is None else max(gpus, 1)
    if chosen < 1:
        raise RenderError(PROCESSES_PATH, "Flux needs a process. Set numProcPerNode to 1 or more.")
    return chosen


def _runtime_processes(runtime: Runtime) -> int | None:
    """The runtime's count, unless it is only the 1 that the CRD fills in."""
    count: int = runtime.settings.get("numProcPerNode", 1)
    written = dig(runtime.written, "spec", "mlPolicy", "flux", "numProcPerNode")
    return None if count == 1 and written is None else count


def _pass_plan(settings: FluxSettings, plan: dict[str, str | int | None]) -> None:
    known = {name: value for name, value in plan.items() if value is not None}
    for name in known:
        settings.report_override(name, "it is worked out from the TrainJob and its runtime")
    set_env(settings.container, *(env(name, value) for name, value in known.items()))


def _wrap_command(container: Object) -> list[str]:
    """Make the container's command the entrypoint's arguments, word by word, and return it."""
    command = command_line(container)
    container["command"] = _script("entrypoint.sh")
    if command:
        container["args"] = command
    return command


def _add_installer(pod_set: PodSet, container: Object, image: str) -> None:
    installer: Object = {
        "name": _INSTALLER,
        "image": image,
        "command": _script("init.sh"),
        "volumeMounts": [_SCRIPTS, _INSTALL, {**_SOFTWARE, "mountPath": "/mnt/flux-software"}],
    }
    if context := _restrictions(container.get("securityContext", {})):
        installer["securityContext"] = context
    upsert(pod_set.pod, "initContainers", [installer])


def _restrictions(context: Object) -> Object:
    """A security context less its privileges, so that a policy that admits the job admits the installer."""
    kept = {key: value for key, value in context.items() if key not in ("privileged", "capabilities")}
    if dropped := context.get("capabilities", {}).get("drop"):
        kept["capabilities"] = {"drop": dropped}
    return kept


def _add_volumes(joined: Joined, pod_set: PodSet, container: Object) -> None:
    scripts, curve = f"{joined.job.name}-flux-entrypoint", f"{joined.job.name}-flux-curve"
    joined.add_config_map(scripts, _scripts)
    joined.add_secret(curve, flux_curve.secret_data, type="Opaque")
    # The Secret's files belong to root, and the job may run as any user.
    secret = {"secretName": curve, "defaultMode": 0o444}
    _mount(joined, pod_set, container, _SCRIPTS, configMap={"name": scripts})
    _mount(joined, pod_set, container, _INSTALL, emptyDir={})
    _mount(joined, pod_set, container, _SOFTWARE, emptyDir={})
    _mount(joined, pod_set, container, _CURVE, secret=secret)


def _add_shared_memory(joined: Joined, pod_set: PodSet, container: Object) -> None:
    if not find(container.get("volumeMounts", ()), "/dev/shm", key="mountPath"):
        _mount(joined, pod_set, container, _SHARED_MEMORY, emptyDir={"medium": "Memory"})


def _mount(joined: Joined, pod_set: PodSet, container: Object, mount: Object, **source: object) -> None:
    name, path = mount["name"], mount["mountPath"]
    if find(pod_set.pod.get("volumes", ()), name):
        joined.report(REF_PATH, f'The volume "{name}" has no effect: Flux needs that name. Rename it.')
    if find(container.get("volumeMounts", ()), path, key="mountPath"):
        joined.report(
            REF_PATH, f"The mount at {path} has no effect: Flux needs that path. Mount it elsewhere."
        )
    set_volumes(pod_set.pod, {"name": name, **source})
    set_mounts(container, mount)


def _fail_with_first_pod(joined: Joined, pod_set: PodSet) -> None:
    """A pod can't rejoin a running instance, so a retry has to restart the whole JobSet."""
    retries = {
        "backoffLimit": pod_set.template["template"]["spec"].get("backoffLimit"),
        "restartPolicy": pod_set.pod.get("restartPolicy", "Never") != "Never",
    }
    for field, asked in retries.items():
        if asked:
            cause = f"The runtime's {field} has no effect: a pod can't rejoin a Flux instance"
            joined.report(REF_PATH, f"{cause}. Use the JobSet's failurePolicy.maxRestarts.")
    pod_set.job_fields["backoffLimit"] = 0
    pod_set.pod["restartPolicy"] = "Never"


def _shown_command(nodes: int, processes: int, command: list[str]) -> list[str]:
    if not command:
        return ["flux", "broker"]
    return ["flux", "run", f"-N{nodes}", f"--tasks-per-node={processes}", *command]


def _script(name: str) -> list[str]:
    return ["/bin/bash", f"{_SCRIPTS['mountPath']}/{name}"]


@cache
def _scripts() -> dict[str, str]:
    files = sorted((data_root() / "manifests/flux").iterdir())
    return {file.name: file.read_text(encoding="utf-8") for file in files if file.suffix in (".sh", ".py")}
