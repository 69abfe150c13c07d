"""What a -fullnode pod needs of its node: the GPUs, the fabric, and NCCL's settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from trainstack.bundle.origins import origin_of, plain, traced
from trainstack.documents.writer import dump_flow
from trainstack.kube import quantity
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine

Values = Mapping[str, Any]
"""Those of the runtimes' component."""

_ANNOTATION = "trainstack.io/nccl-topology"
_VOLUME = "nccl-topology"
_FOLDER = "/etc/nccl-topology"
_FILE = "topology.xml"
_SWITCH_CLASS = "0x060400"
_DEVICE_CLASSES = {"gpus": "0x030200", "nics": "0x020700"}


def fabric_is_attached(values: Values) -> bool:
    fabric = values["machine"]["fabric"]
    known = (fabric["resource"] and fabric["count"]) or (fabric["interfaces"] and fabric["networks"])
    return bool(known and values["fullnode"]["attachFabric"])


def node_limits(values: Values) -> dict[str, int]:
    """A whole node's GPUs and fabric."""
    machine, fabric = values["machine"], values["machine"]["fabric"]
    limits = {machine["gpuResource"]: machine["gpus"]} if machine["gpus"] else {}
    if fabric["resource"] and fabric["count"] and values["fullnode"]["attachFabric"]:
        limits[fabric["resource"]] = fabric["count"]
    return limits


def node_requests(values: Values) -> dict[str, str]:
    """A -fullnode pod's share of the node's CPUs and memory, where their number is known."""
    machine, percent = values["machine"], values["fullnode"]["requestPercent"]
    requests = {}
    if machine["cpus"] and percent["cpu"]:
        millis = machine["cpus"] * 10 * percent["cpu"]
        requests["cpu"] = str(millis // 1000) if millis >= 1000 else f"{millis}m"
    if machine["memory"] and percent["memory"]:
        mebibytes = quantity.parse(machine["memory"]).value * percent["memory"] // 100 // 2**20
        requests["memory"] = f"{mebibytes // 1024}Gi" if mebibytes >= 1024 else f"{mebibytes}Mi"
    return {name: traced(amount, origin_of(percent[name])) for name, amount in requests.items()}


def is_roce(values: Values) -> bool:
    """Whether pods request RDMA devices that send over Ethernet, and so need an address on each NIC."""
    fabric = values["machine"]["fabric"]
    return bool(fabric["resource"]) and (fabric["kind"] or "").lower().startswith("roce")


def multus_networks(values: Values) -> list[str]:
    """The pod's secondary networks on RoCE, as Multus's annotation lists them."""
    attached = is_roce(values) and fabric_is_attached(values)
    return list(values["machine"]["fabric"]["networks"] or []) if attached else []


def network_annotations(values: Values) -> dict[str, str]:
    """The pod's NICs, as GKE or Multus reads them."""
    fabric = values["machine"]["fabric"]
    if fabric["interfaces"] and fabric["networks"] and fabric_is_attached(values):
        pairs = [("eth0", "default"), *zip(fabric["interfaces"], fabric["networks"], strict=False)]
        interfaces = [{"interfaceName": interface, "network": network} for interface, network in pairs]
        return {
            "networking.gke.io/default-interface": "eth0",
            "networking.gke.io/interfaces": dump_flow(plain(interfaces)),
        }
    networks = multus_networks(values)
    return {"k8s.v1.cni.cncf.io/networks": ",".join(networks)} if networks else {}


def fabric_pod(values: Values) -> Object:
    """What a -fullnode pod needs in order to use the fabric, if that is attached."""
    needs: Object = (values["fullnode"]["fabricPod"] or {}) if fabric_is_attached(values) else {}
    return combine(_topology_needs(needs["pci"]), needs) if needs.get("pci") else needs


def _topology_needs(pci: Mapping[str, Any]) -> Object:
    """NCCL's topology file, for a virtual machine that doesn't show which NIC lies beside which GPU.

    A runtime serves every namespace, so it can't mount a ConfigMap. The file is an annotation of the pod,
    which a volume turns into a file.
    """
    item = {"path": _FILE, "fieldRef": {"fieldPath": f"metadata.annotations['{_ANNOTATION}']"}}
    return {
        "annotations": {_ANNOTATION: "\n".join(_lines(pci)) + "\n"},
        "env": {"NCCL_TOPO_FILE": f"{_FOLDER}/{_FILE}"},
        "volumes": [{"name": _VOLUME, "downwardAPI": {"items": [item]}}],
        "volumeMounts": [{"name": _VOLUME, "mountPath": _FOLDER, "readOnly": True}],
    }


def _lines(pci: Mapping[str, Any]) -> Iterator[str]:
    cpu, per_node = pci["cpu"], pci["cpusPerNumaNode"]
    model = f'arch="x86_64" vendor="{cpu["vendor"]}" familyid="{cpu["family"]}" modelid="{cpu["model"]}"'
    link = f'link_speed="{pci["linkSpeed"]}" link_width="16"'
    switches = 0
    yield '<system version="1">'
    for number, numa_node in enumerate(pci["numaNodes"]):
        cpus = _mask(number * per_node, per_node, total=len(pci["numaNodes"]) * per_node)
        yield f'  <cpu numaid="{number}" affinity="{cpus}" {model}>'
        for switch in numa_node:
            switches += 1  # The machine hides its switches, so each gets an address that no device has.
            yield f'    <pci busid="ffff:ff:{switches:02x}.0" class="{_SWITCH_CLASS}" {link}>'
            for kind, device_class in _DEVICE_CLASSES.items():
                for address in switch[kind]:
                    yield f'      <pci busid="{address}" class="{device_class}" {link}/>'
            yield "    </pci>"
        yield "  </cpu>"
    yield "</system>"


def _mask(first: int, count: int, total: int) -> str:
    """A range of CPUs as Linux writes it. CPUs 24 to 47 of 64 are `0000ffff,ff000000`."""
    bits = ((1 << count) - 1) << first
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in reversed(range(0, total, 32)))
