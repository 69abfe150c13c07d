"""The runtimes that a namespace can use, and which of them fits an order."""

import re
from dataclasses import dataclass
from functools import cached_property

from trainstack.bundlefile.machine import DEFAULT_GPU_RESOURCE
from trainstack.cluster.live import Live, container_of, label, name_of
from trainstack.cluster.submit.model import Order
from trainstack.documents import Location, TrainstackError, did_you_mean, dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer import constants as trainer
from trainstack.trainer.model import trainer_job
from trainstack.trainer.resources import gpu_count, gpu_name

FLUX = "flux-launch"
_TORCH, _MPI, _DEEPSPEED = "torch-distributed", "mpi-distributed", "deepspeed-distributed"
_WHOLE = "-fullnode"
_LAUNCHER = re.compile(r"(?:^|[\s/;&|(])(mpirun|mpiexec|deepspeed|torchrun)(?=\s|$)")
_HOMELY = ("home", "work", "runs", "scratch", "checkpoints", "outputs")
"""The names of volumes that are most likely meant for what jobs write."""
NO_VOLUME = "none"


@dataclass(frozen=True)
class Runtime:
    data: Object

    @property
    def name(self) -> str:
        return name_of(self.data)

    @cached_property
    def templates(self) -> dict[str, Object]:
        """The pod templates that run the program, by replicated job. The one with the command is first."""
        jobs = maps_in(dig(self.data, *trainer.JOBS_PATH))
        nodes = [each for each in jobs if self.is_mpi and each["name"] == trainer.NODE]
        return {
            each["name"]: dig(each, *trainer.POD_PATH[:-1])
            for each in (trainer_job(self.data), *nodes)
            if each
        }

    @property
    def pod(self) -> Object:
        return next(iter(self.templates.values()), {"spec": {}})

    @property
    def container(self) -> Object:
        return container_of(self.pod, trainer.NODE)

    @property
    def resources(self) -> Object:
        return dict(self.container.get("resources") or {})

    @property
    def gpus(self) -> int:
        return gpu_count(self.resources)

    @property
    def is_mpi(self) -> bool:
        return dig(self.data, "spec", "mlPolicy", "mpi") is not None

    @property
    def has_torch_policy(self) -> bool:
        """flux-launch has it too."""
        return dig(self.data, "spec", "mlPolicy", "torch") is not None

    @property
    def is_flux(self) -> bool:
        return label(self.data, trainer.LAUNCHER_LABEL) == "flux"

    @property
    def has_agent(self) -> bool:
        return bool(container_of(self.pod, trainer.AGENT))

    def mounts(self, *, writable: bool = False) -> dict[str, str]:
        """The paths of the volumes that outlive a pod, by their names."""
        lasting = {
            each["name"]: source
            for each in maps_in(self.pod["spec"].get("volumes"))
            if (source := each.get("persistentVolumeClaim") or each.get("nfs"))
        }
        return {
            each["name"]: each["mountPath"]
            for each in maps_in(self.container.get("volumeMounts"))
            if each["name"] in lasting
            and not (writable and (each.get("readOnly") or lasting[each["name"]].get("readOnly")))
        }

    def volume_for_output(self, name: str | None) -> str:
        """The path of the volume that takes the job's folder. Empty for the pod's own disk."""
        usable = self.mounts(writable=True) if self.has_agent else {}
        if name is None:
            name = next((each for each in (*_HOMELY, *usable) if each in usable), NO_VOLUME)
        if name not in (*usable, NO_VOLUME):
            remedy = did_you_mean(name, [*usable, NO_VOLUME], listing="Choices")
            cause = f"the runtime {self.name} has no volume '{name}' that a job can write to"
            raise TrainstackError(cause, Location("--volume"), remedy)
        return usable.get(name, "")


class Runtimes:
    """A team's own copy, which has its volumes and its identity, comes before the cluster's."""

    def __init__(self, live: Live, namespace: str) -> None:
        if not live.serves(trainer.TRAINER_API, trainer.TRAIN_JOB):
            remedy = "Install a bundle on it, or choose another cluster with --context."
            raise TrainstackError(f"{live.server} has no Kubeflow Trainer", remedy=remedy)
        found = (
            each for kind in trainer.RUNTIME_KINDS for each in live.list(trainer.TRAINER_API, kind, namespace)
        )
        self.by_name = {name_of(each): Runtime(each) for each in found}
        whole = (each for name, each in self.by_name.items() if name.endswith(_WHOLE) and each.gpus)
        self.whole_node = max(whole, key=lambda each: each.gpus, default=None)
        """It tells what one node has, which a member can't read from the nodes."""

    @property
    def gpus_of_a_node(self) -> int:
        """0 if that is not known."""
        return self.whole_node.gpus if self.whole_node else 0

    @property
    def gpu_resource(self) -> str:
        known = (gpu_name(each.resources.get("limits", ())) for each in self.by_name.values())
        return next(filter(None, known), DEFAULT_GPU_RESOURCE)

    def choose(self, order: Order, *, for_slurm: bool) -> tuple[Runtime, int]:
        """The runtime, and the GPUs of each node. Unless the order says otherwise, those are all it has."""
        if order.gpus and order.gpus > self.gpus_of_a_node > 0:
            cause = f"the job asks for {order.gpus} GPUs on each node, and a node has {self.gpus_of_a_node}"
            raise TrainstackError(cause, remedy="Give fewer with --gpus, and more nodes with --nodes.")
        if order.runtime:
            runtime = self._named(order.runtime, Location("--runtime"))
            gpus = runtime.gpus if order.gpus is None else order.gpus
        else:
            gpus = self.gpus_of_a_node if order.gpus is None else order.gpus
            name = FLUX if for_slurm else _for_command(order)
            whole = self.by_name.get(name + _WHOLE)
            runtime = whole if whole and whole.gpus == gpus else self._named(name, None)
        _require_fit(runtime, order, for_slurm)
        return runtime, gpus

    def image_for(self, order: Order, runtime: Runtime) -> str | None:
        """DeepSpeed's own launcher runs on a torch runtime, whose image lacks it."""
        if order.image or order.runtime or runtime.is_flux or _launcher(order) != "deepspeed":
            return order.image
        return str(self.by_name.get(_DEEPSPEED, runtime).container.get("image"))

    def _named(self, name: str, flag: Location | None) -> Runtime:
        if name in self.by_name:
            return self.by_name[name]
        remedy = did_you_mean(name if flag else "", self.by_name, listing="Choose one with --runtime")
        raise TrainstackError(
            f"the cluster has no runtime '{name}'", flag, remedy or "Install a bundle on it."
        )


def _launcher(order: Order) -> str:
    """The first that the command names, also inside `bash -c`."""
    for word in order.words:
        if found := _LAUNCHER.search(word):
            return found[1]
        if word.endswith(".py"):  # The rest are the program's own arguments.
            break
    return ""


def _for_command(order: Order) -> str:
    launcher = _launcher(order)
    if launcher == "deepspeed" and (order.nodes or 1) > 1:
        cause = "DeepSpeed's own launcher would use only the first node"
        raise TrainstackError(cause, remedy="Start the program with `torchrun` or with `mpirun python`.")
    return _MPI if launcher in ("mpirun", "mpiexec") else _TORCH


def _require_fit(runtime: Runtime, order: Order, for_slurm: bool) -> None:
    through_flux = f"Or leave mpirun out, and give `--runtime {FLUX} --image IMAGE`: Flux starts the ranks."
    if for_slurm and not runtime.is_flux:
        cause, remedy = f"a Slurm script can't run on {runtime.name}", f"Name one that is made from {FLUX}."
    elif not runtime.container or dig(runtime.data, "spec", "mlPolicy", "flux") is not None:
        cause, remedy = f"submit can't give {runtime.name} a folder", f"Use {FLUX} or {_TORCH}."
    elif runtime.is_mpi and (order.nodes or 1) == 1:
        cause = f"for one node, Trainer would make two full-size pods on {runtime.name}"
        remedy = f"Give --nodes 2 or more. {through_flux}"
    elif runtime.is_mpi and order.image not in (None, runtime.container.get("image")):
        cause = f"on {runtime.name}, --image would reach only the first node"
        remedy = f"Name a runtime with that image in --runtime. {through_flux}"
    else:
        return
    raise TrainstackError(cause, remedy=remedy)
