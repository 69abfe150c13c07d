"""`mlPolicy.flux`: Trainer's objects, corrected. docs/flux.md gives each difference and its reason."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from trainstack.documents import data_root, dig
from trainstack.documents.own_code import without_comment_lines
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer import constants
from trainstack.trainer.constants import MAX_NAME, NODE, NODES_PATH, PROCESSES_PATH, REF_PATH, TRAINER
from trainstack.trainer.join import Attachment, Joined, Launch, PodSet, RenderError
from trainstack.trainer.pods import command_line, env, find, mount, set_env, upsert
from trainstack.trainer.policies.flux_settings import TASK_VARIABLES, FluxSettings
from trainstack.trainer.resources import cpu_count, gpu_count
from trainstack.trainer.versions import Behaviour

_INSTALLER = "flux-installer"
_SCRIPTS = {"name": "flux-entrypoint", "mountPath": "/etc/flux-config", "readOnly": True}
_INSTALL = {"name": "flux-install", "mountPath": "/mnt/flux"}
_SOFTWARE = {"name": "spack-install", "mountPath": "/opt/software"}
_CURVE = {"name": "flux-curve", "mountPath": "/curve", "readOnly": True}
_SHARED_MEMORY = {"name": "flux-shm", "mountPath": "/dev/shm"}


def apply(joined: Joined) -> Launch:
    """Make the trainer job's pods one Flux instance that runs the job's command."""
    joined.apply_job_env()
    pod_set, container = joined.trainer, joined.trainer_container
    if pod_set is None or container is None:
        wanted = f'a replicated job labelled {constants.ANCESTOR_LABEL}: {TRAINER}, with a container "{NODE}"'
        raise RenderError(REF_PATH, f"Flux has no pods to run in. Give the runtime {wanted}.")
    _check_hostnames(joined, pod_set)
    settings = FluxSettings(joined, container)
    resources = container.get("resources", {})
    gpus = gpu_count(resources) or (
        None if resources.get("claims") else 0
    )  # Only the pod can count a claim's.
    processes = _processes(joined, gpus)
    settings.check(processes or 1, gpus)
    for name in TASK_VARIABLES:
        settings.report_override(name, "Flux sets it for each process")
    view = settings.view_image(pod_set.pod, pod_set.original())
    plan = {
        "FLUX_NUM_NODES": joined.nodes,
        "FLUX_PROCS_PER_NODE": processes,
        "FLUX_GPUS_PER_NODE": gpus,
        "FLUX_CPUS_PER_NODE": cpu_count(resources) or None,
        "FLUX_LEAD_ADDRESS": joined.host(pod_set),
        "FLUX_INSTALLED_VIEW": view,
    }
    for name, value in plan.items():
        if value is not None:
            settings.report_override(name, "it is worked out from the TrainJob and its runtime")
            set_env(container, env(name, value))
    command = command_line(container)
    container["command"] = _script("entrypoint.sh")
    if command:
        container["args"] = command
    _add_installer(pod_set, container, view)
    _add_volumes(joined, pod_set, container)
    _fail_with_first_pod(joined, pod_set)
    run = ["flux", "run", f"-N{joined.nodes}", f"--tasks-per-node={processes or 1}", *command]
    return Launch(processes or 1, run if command else ["flux", "broker"])


def refusals(joined: Joined) -> Iterator[Violation]:
    processes = joined.job.trainer.get("numProcPerNode", 1)
    if processes < 1 and joined.version.has(Behaviour.CHECKS_FLUX_PROCESSES):
        message = "Flux needs a process on each node. Set 1 or more."
        yield Violation("admission/process-count", PROCESSES_PATH, message)
    node = joined.named(NODE)
    if node and find(node.pod.get("initContainers", ()), _INSTALLER):
        cause = f"Trainer adds an init container '{_INSTALLER}', and the runtime or a patch has one"
        path = (*constants.TRAINER_PATH, "initContainers")
        yield Violation("admission/reserved-container", path, f"{cause}. Rename it.", anchor=REF_PATH)


def _check_hostnames(joined: Joined, pod_set: PodSet) -> None:
    """Brokers find their rank and their lead by the names that JobSet gives to indexed pods."""
    if pod_set.count < 1:
        raise RenderError(NODES_PATH, "Flux needs a node. Set numNodes to 1 or more.")
    job = pod_set.template["template"]["spec"]
    obstacles = {
        **{name: pod_set.pod.get(name) for name in ("hostNetwork", "setHostnameAsFQDN", "hostnameOverride")},
        "network.enableDNSHostnames: false": dig(joined.spec, "network", "enableDNSHostnames") is False,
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


def _processes(joined: Joined, gpus: int | None) -> int | None:
    """The job's count, else the runtime's, else one for each GPU. None leaves it to the pod."""
    # The 1 that the CRD fills in is no choice of the runtime's.
    written = dig(joined.runtime.written, "spec", "mlPolicy", "flux", "numProcPerNode")
    count = joined.runtime.settings.get("numProcPerNode", 1)
    default = None if count == 1 and written is None else count
    chosen: int | None = joined.job.trainer.get("numProcPerNode", default)
    if chosen is None:
        return None if gpus is None else max(gpus, 1)
    if chosen < 1:
        raise RenderError(PROCESSES_PATH, "Flux needs a process. Set numProcPerNode to 1 or more.")
    return chosen


def _add_installer(pod_set: PodSet, container: Object, image: str) -> None:
    installer: Object = {
        "name": _INSTALLER,
        "image": image,
        "command": _script("init.sh"),
        "volumeMounts": [_SCRIPTS, _INSTALL, {**_SOFTWARE, "mountPath": "/mnt/flux-software"}],
    }
    # The job's context less its privileges, so that a policy that admits the job admits the installer.
    context = container.get("securityContext", {})
    kept = {key: value for key, value in context.items() if key not in ("privileged", "capabilities")}
    if dropped := context.get("capabilities", {}).get("drop"):
        kept["capabilities"] = {"drop": dropped}
    if kept:
        installer["securityContext"] = kept
    upsert(pod_set.pod, "initContainers", [installer])


def _add_volumes(joined: Joined, pod_set: PodSet, container: Object) -> None:
    scripts, curve = f"{joined.job.name}-flux-entrypoint", f"{joined.job.name}-flux-curve"
    joined.attachments.append(Attachment("ConfigMap", scripts, _scripts))
    joined.attachments.append(Attachment("Secret", curve, curve_secret_data, {"type": "Opaque"}))
    volumes: list[tuple[Object, Object]] = [
        (_SCRIPTS, {"configMap": {"name": scripts}}),
        (_INSTALL, {"emptyDir": {}}),
        (_SOFTWARE, {"emptyDir": {}}),
        # The Secret's files belong to root, and the job may run as any user.
        (_CURVE, {"secret": {"secretName": curve, "defaultMode": 0o444}}),
    ]
    taken = {each["mountPath"] for each in container.get("volumeMounts", ())}
    if _SHARED_MEMORY["mountPath"] not in taken:
        volumes.append((_SHARED_MEMORY, {"emptyDir": {"medium": "Memory"}}))
    for where, source in volumes:
        name, path = where["name"], where["mountPath"]
        if find(pod_set.pod.get("volumes", ()), name):
            joined.report(REF_PATH, f'The volume "{name}" has no effect: Flux needs that name. Rename it.')
        if path in taken:
            message = f"The mount at {path} has no effect: Flux needs that path. Mount it elsewhere."
            joined.report(REF_PATH, message)
        mount(pod_set.pod, container, where, source)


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


def _script(name: str) -> list[str]:
    return ["/bin/bash", f"{_SCRIPTS['mountPath']}/{name}"]


@cache
def _scripts() -> dict[str, str]:
    files = sorted((data_root() / "manifests/flux").iterdir())
    return {
        file.name: without_comment_lines(file.read_text(encoding="utf-8"))
        for file in files
        if file.suffix in (".sh", ".py")
    }


@cache
def _pods_code() -> dict[str, Any]:
    """The pods' own, so that the certificate's format is written once."""
    import runpy

    return runpy.run_path(str(data_root() / "manifests/flux/curve.py"))


def curve_secret_data() -> dict[str, str]:
    """The data of a Secret with a new random key pair."""
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    key, certify = X25519PrivateKey.generate(), _pods_code()["certificate"]
    return {"curve.cert": certify(key.private_bytes_raw(), key.public_key().public_bytes_raw())}
