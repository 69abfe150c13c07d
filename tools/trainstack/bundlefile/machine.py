"""One node of the cluster, as a machine's overlay describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.documents import spelling
from trainstack.kube.manifest import as_list, as_map
from trainstack.kube.quantity import Quantity, try_parse

DEFAULT_GPU_RESOURCE = "nvidia.com/gpu"
NVLINK_SWITCH = "NCCL_MNNVL_ENABLE"
"""At 0, NCCL uses the network between nodes that NVLink joins."""


@dataclass(frozen=True)
class Fabric:
    """How nodes reach each other: by a `resource` that a pod requests, or by GKE `networks`."""

    kind: str
    resource: str
    count: int | None
    networks: tuple[str, ...]
    floor: float | None = None
    """The least bus bandwidth, in GB/s, of an all-reduce on two sound nodes."""
    interfaces: tuple[str, ...] = ()
    """Those of a pod on GKE, of which each needs a network."""


class Machine(dict[str, Any]):
    """The runtimes' `machine` values, with a typed view of each. Empty if a bundle describes none.

    >>> Machine({"gpus": 8, "gpuResource": "amd.com/gpu"}).gpu_vendor
    'amd.com'

    A team's catalog may hold anything here, so what is missing or of another type reads as not known.
    """

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Machine":
        """The machine in the values of the runtimes' component."""
        return cls(as_map(values.get("machine")))

    @property
    def name(self) -> str:
        """The instance type."""
        return _text(self.get("name"))

    @property
    def arch(self) -> str:
        return _text(self.get("arch"))

    @property
    def gpus(self) -> int | None:
        return _count(self.get("gpus"))

    @property
    def amounts(self) -> dict[str, Quantity]:
        """Its CPUs and memory, where known, by the names under which a pod requests them."""
        given = {"cpu": try_parse(self.get("cpus")), "memory": try_parse(self.get("memory"))}
        return {name: amount for name, amount in given.items() if amount}

    @property
    def gpu_resource(self) -> str:
        """What a pod requests in order to get a GPU."""
        return _text(self.get("gpuResource")) or DEFAULT_GPU_RESOURCE

    @property
    def gpu_vendor(self) -> str:
        return self.gpu_resource.partition("/")[0]

    @property
    def gpu_driver(self) -> str:
        """The component that installs the driver. Empty if the overlays' own choice stands."""
        return _text(self.get("gpuDriver"))

    @property
    def has_multi_node_nvlink(self) -> bool:
        """Whether NVLink joins the nodes of a rack."""
        return self.get("multiNodeNvlink") is True

    @property
    def fabric(self) -> Fabric:
        fields = as_map(self.get("fabric"))
        networks = tuple(map(spelling, as_list(fields.get("networks"))))
        kind, resource = _text(fields.get("kind")), _text(fields.get("resource"))
        floor = fields.get("minBusBandwidth")
        floor = floor if isinstance(floor, float) else _count(floor)
        interfaces = tuple(map(spelling, as_list(fields.get("interfaces"))))
        return Fabric(kind, resource, _count(fields.get("count")), networks, floor, interfaces)


def _text(value: object) -> str:
    return "" if value is None else spelling(value)


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and not isinstance(value, bool) else None
