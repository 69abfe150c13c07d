"""Faults of a pod, whatever kind of workload makes it."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.lint.rules.checks import by_settings, by_shape, check, pod_sets
from trainstack.trainer.constants import LAUNCHER, NODE, TRAINER, TRAINER_PATH
from trainstack.trainer.pods import command_line, find
from trainstack.workloads.kubeflow import PYTORCH_JOB, PYTORCH_PORT
from trainstack.workloads.model import INVALID_POD, SHARED_MEMORY, Place, Pods
from trainstack.workloads.trainjob import JoinedPods

_NEW_SOURCE = "A patch can't change a volume's source: give it a new name, and mount that at the same path."
_CHECKS = (
    *((probe,) for probe in ("startupProbe", "readinessProbe", "livenessProbe")),
    *(("lifecycle", hook) for hook in ("postStart", "preStop")),
)

_OTHER_THAN_TORCH = ("tensorflow", "jax", "nvidia-smi", "cuda-sample", "vector-add", "vectoradd", "/sleep:")


@check(pod_sets, alike=by_settings)
def images(pods: Pods) -> Iterator[Violation]:
    for container in pods.containers:
        image = container.get("image", "")
        if image != image.strip():
            message = "The API server refuses a pod whose image starts or ends with white space. Remove that."
            place = pods.in_job(*pods.path_of(container, "image")) or pods.in_source(*pods.path_of(container))
            yield place.violation(INVALID_POD, message)
        elif not image:
            yield from _no_image(pods, container)


def _no_image(pods: Pods, container: Object) -> Iterator[Violation]:
    place, remedy = pods.in_source(*pods.path_of(container)), "Give it one."
    if isinstance(pods, JoinedPods) and (pods.pod_set.ancestor, container["name"]) == (TRAINER, NODE):
        place, remedy = Place(pods.user, (*TRAINER_PATH, "image")), "Set spec.trainer.image."
    elif not pods.original(container):
        return  # See job/patch-target.
    message = f"The container '{container['name']}' of '{pods.name}' has no image, so no pod starts."
    yield place.violation("job/no-image", f"{message} {remedy}")


@check(pod_sets, alike=by_shape)
def gates(pods: Pods) -> Iterator[Violation]:
    """Like white space around an image, this passes in a template and is refused in a pod."""
    if pods.spec.get("nodeName") and pods.spec.get("schedulingGates"):
        message = "The API server refuses a pod that has both nodeName and schedulingGates. Remove one."
        yield pods.place("spec", "nodeName").violation(INVALID_POD, message)


@check(pod_sets, alike=by_shape)
def volume_sources(pods: Pods) -> Iterator[Violation]:
    for at, volume in enumerate(pods.spec.get("volumes", ())):
        if len(volume) > 2:
            sources = " and ".join(key for key in volume if key != "name")
            remedy = _NEW_SOURCE if pods.in_job("spec", "volumes", at) else "Keep one."
            message = f"The volume '{volume['name']}' ends up with {sources}, so no pod starts. {remedy}"
            yield pods.place_of_volume(at).violation("job/invalid-volume", message)


@check(pod_sets, alike=by_shape)
def mounts(pods: Pods) -> Iterator[Violation]:
    known = pods.added_volumes.union([volume["name"] for volume in pods.spec.get("volumes", ())])
    for container in pods.containers:
        for at, mount in enumerate(container.get("volumeMounts", ())):
            if (volume := mount["name"]) not in known:
                message = (
                    f"'{container['name']}' mounts the volume '{volume}', which its pod lacks, "
                    "so no pod starts. Add it."
                )
                place = _place_of_mounts(pods, container, at)
                yield place.violation("job/invalid-volume", message, "warning" if pods.provisional else None)


def _place_of_mounts(pods: Pods, container: Object, at: int) -> Place:
    """The list that first has this mount."""
    path = pods.path_of(container, "volumeMounts")
    name = container["volumeMounts"][at]["name"]
    is_original = find(pods.original(container).get("volumeMounts", ()), name)
    patched = None if is_original else pods.in_job(*path, at)
    return replace(patched, path=patched.path[:-1]) if patched else pods.in_source(*path)


@check(pod_sets, alike=by_shape)
def named_ports(pods: Pods) -> Iterator[Violation]:
    for container in pods.containers:
        for owner in (each for each in _CHECKS if each[0] in container):
            for path in ((*owner, "httpGet", "port"), (*owner, "tcpSocket", "port")):
                port = dig(container, *path)
                if isinstance(port, str) and not port.isdecimal() and not _has_port(pods, container, port):
                    message = (
                        f"The {owner[-1]} of '{container['name']}' names the port '{port}', which that "
                        "container lacks, so it never succeeds. Add the port, or give its number."
                    )
                    yield pods.place_in(container, *path).violation("job/unknown-port", message)


def _has_port(pods: Pods, container: Object, name: str) -> bool:
    """Training Operator and KubeRay each add one."""
    if pods.source.kind == PYTORCH_JOB and (container["name"], name) == ("pytorch", PYTORCH_PORT):
        return True
    if pods.source.group == "ray.io" and name == "metrics":
        return True
    return find(container.get("ports", ()), name) is not None


@check(pod_sets, alike=by_settings)
def shared_memory(pods: Pods) -> Iterator[Violation]:
    if isinstance(pods, JoinedPods) and pods.name == LAUNCHER and not pods.workers:
        return  # It runs only mpirun.
    for container in pods.spec.get("containers", ()):
        if SHARED_MEMORY in pods.added_mounts and container in pods.workers:
            continue  # Ray adds a good one. For Flux, see job/flux-shared-memory.
        if (
            not _has_shared_memory(pods.spec, container)
            and pods.gpus(container)
            and _may_fill_it(pods, container)
        ):
            message = (
                f"The pods of '{pods.name}' have GPUs but no writable /dev/shm in memory, and the default "
                "64 MB is too small for NCCL and data loaders. Mount an emptyDir with `medium: Memory` there."
            )
            yield pods.in_source(*pods.path_of(container)).violation("job/no-shared-memory", message)


def _may_fill_it(pods: Pods, container: Object) -> bool:
    # A demonstration of scheduling holds a GPU, and waits or runs one of Kubernetes' own test images.
    if container.get("image", "").startswith("registry.k8s.io/") or command_line(container)[:1] == ["pause"]:
        return False
    # One GPU with no peers needs no NCCL, which leaves PyTorch's data loaders.
    is_alone = pods.source.kind == "Job" and "subdomain" not in pods.spec and pods.gpus(container) == 1
    text = " ".join((container.get("image", ""), *command_line(container))).lower()
    return not (is_alone and "torch" not in text and any(word in text for word in _OTHER_THAN_TORCH))


def _has_shared_memory(pod: Object, container: Object) -> bool:
    mount = shared_memory_mount(container)
    if mount is None:
        return bool(pod.get("hostIPC"))
    volume = find(pod.get("volumes", ()), mount["name"]) or {}
    in_memory = dig(volume, "emptyDir", "medium") == "Memory" or "hostPath" in volume
    return in_memory and not mount.get("readOnly")


def shared_memory_mount(container: Object) -> Object | None:
    """The container's mount at /dev/shm."""
    mounts = container.get("volumeMounts", ())
    return next((each for each in mounts if each["mountPath"].rstrip("/") == SHARED_MEMORY), None)
