"""One runtime's settings: those for all, then those of the runtimes that it is `from`, then its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.bundle.runtimes.pods import Fields, combine, env_list, without_nulls
from trainstack.bundlefile.machine import NVLINK_SWITCH, Machine
from trainstack.documents import TrainstackError, dig
from trainstack.kube import quantity
from trainstack.kueue import groups

Values = Mapping[str, Any]

FULLNODE = "-fullnode"
DEFAULT_GRACE_SECONDS = 30

# The keys that can be set for all runtimes and for one.
SHARED_KEYS = ("restarts", "holdFailureSeconds", "env", "pod")

# Where the keys of `pod` go. Any other is a field of the pod's spec.
METADATA_KEYS = ("annotations", "labels")
CONTAINER_KEYS = ("envFrom", "imagePullPolicy", "resources", "volumeMounts", "workingDir")

# `pod.securityContext` takes the fields of a pod's and of a container's. Any other goes to both.
POD_SECURITY_KEYS = (
    "fsGroup",
    "fsGroupChangePolicy",
    "seLinuxChangePolicy",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
)
CONTAINER_SECURITY_KEYS = (
    "allowPrivilegeEscalation",
    "capabilities",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
)


@dataclass(frozen=True)
class Runtime:
    """What a template knows of one runtime."""

    name: str
    template: str
    """The name that its template passes to `variants`: `torch-distributed` for one from its -fullnode."""
    fullnode: bool
    settings: Fields
    """Every key that `runtimes.NAME` can have, as it applies to this runtime."""

    @property
    def image(self) -> str:
        if not self.settings.get("image"):
            raise TrainstackError(
                f"training-runtimes: runtimes.{self.name}.image is empty; set it to an image"
            )
        return str(self.settings["image"])

    @property
    def grace_seconds(self) -> int:
        """The time between SIGTERM and SIGKILL."""
        return int(self.settings["pod"].get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS))

    @property
    def layer(self) -> Fields:
        """The user's `pod` and `env`, as a layer for `pod_template`."""
        layer = pod_layer(self.settings["pod"])
        layer["container"]["env"] = env_list(self.settings["env"])
        return layer

    @property
    def side_layer(self) -> Fields:
        """The same for a pod that doesn't train."""
        layer = self.layer
        return {**layer, "container": _omit(layer["container"], ("resources", "workingDir"))}

    @property
    def sidecar_security(self) -> Fields:
        """The user's securityContext for a container of ours beside `node`, which needs no privilege."""
        context = self.layer["container"].get("securityContext", {})
        return {**_omit(context, ("privileged", "procMount")), "capabilities": {"drop": ["ALL"]}}


def enabled_runtimes(values: Values) -> list[Runtime]:
    """A -fullnode runtime needs a machine with GPUs, and so does one that is from it."""
    runtimes = [runtime(values, name) for name in values["runtimes"] if _is_enabled(values, name)]
    return [each for each in runtimes if values["machine"]["gpus"] or not each.fullnode]


def _is_enabled(values: Values, name: str) -> bool:
    entry = values["runtimes"][name] or {}
    return bool(entry.get("enabled", "from" in entry))


def runtime(values: Values, name: str) -> Runtime:
    names = lineage(values, name)
    template = names[0].removesuffix(FULLNODE)
    fullnode = names[0] != template
    settings: Fields = {key: values[key] for key in SHARED_KEYS if values.get(key) is not None}
    if fullnode:
        settings |= _from_sibling(values, template)
    for each in names:
        settings = _lay_over(settings, values["runtimes"].get(each) or {})
    settings = {"restarts": 0, "holdFailureSeconds": 0, "env": {}, **settings}
    settings["pod"] = without_nulls(settings.get("pod") or {})
    return Runtime(name, template, fullnode, _keep_node(values, settings) if fullnode else settings)


def lineage(values: Values, name: str) -> list[str]:
    """The runtime with a template that `name` comes from, those between, and `name`."""
    names = [name]
    while (source := (values["runtimes"].get(names[0]) or {}).get("from")) and source not in names:
        names.insert(0, source)
    return names


def _from_sibling(values: Values, sibling: str) -> Fields:
    """Its images and its template's own keys. A default image gives way to one that can use the fabric."""
    taken = {
        key: value for key, value in (values["runtimes"].get(sibling) or {}).items() if key not in SHARED_KEYS
    }
    for each in values["fullnode"].get("fabricImages") or []:
        if each["default"] == taken.get("image") and each.get("use") and fabric_is_attached(values):
            return {**taken, "image": each["use"]}
    return taken


def _lay_over(settings: Fields, entry: Values) -> Fields:
    given = {key: value for key, value in entry.items() if value is not None}
    # A variable is replaced whole: a `valueFrom` must not merge with another.
    env = {**settings.get("env", {}), **given.get("env", {})}
    return {**combine(settings, given), "env": env}


def _keep_node(values: Values, settings: Fields) -> Fields:
    """The settings, less what would take the GPUs or the fabric from a -fullnode pod."""
    whole = node_limits(values)
    resources = dict(settings["pod"].get("resources", {}))
    for side in resources.keys() & {"requests", "limits"}:
        resources[side] = {name: amount for name, amount in resources[side].items() if name not in whole}
    env = dict(settings["env"])
    needed = (fabric_pod(values).get("env") or {}).get("LD_LIBRARY_PATH")
    given = env.get("LD_LIBRARY_PATH")
    if needed and isinstance(given, str) and needed not in given.split(":"):
        env["LD_LIBRARY_PATH"] = f"{needed}:{given}"
    return {**settings, "env": env, "pod": {**settings["pod"], "resources": resources}}


def pod_layer(pod: Values) -> Fields:
    """The flat keys of a `pod` setting, each in its place in a layer."""
    layer: Fields = {"metadata": {}, "spec": {}, "container": {}}
    for key, value in pod.items():
        if key == "securityContext":
            layer["spec"][key] = _omit(value, CONTAINER_SECURITY_KEYS)
            layer["container"][key] = _omit(value, POD_SECURITY_KEYS)
        elif key in METADATA_KEYS:
            layer["metadata"][key] = value
        elif key in CONTAINER_KEYS:
            layer["container"][key] = value
        else:
            layer["spec"][key] = value
    return layer


def _omit(fields: Values, names: tuple[str, ...]) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}


def fabric_is_attached(values: Values) -> bool:
    fabric = values["machine"]["fabric"]
    known = (fabric["resource"] and fabric["count"]) or (fabric["interfaces"] and fabric["networks"])
    return bool(known and values["fullnode"]["attachFabric"])


def lacking_fabric(values: Values) -> list[str]:
    """The runtimes that hold the fabric's devices, with a default image that may not use them."""
    defaults = [each["default"] for each in values["fullnode"]["fabricImages"] or []]
    holding = [each for each in enabled_runtimes(values) if each.fullnode and fabric_is_attached(values)]
    return [each.name for each in holding if each.settings.get("image") in defaults]


def on_images(values: Values, prefixes: list[str]) -> list[str]:
    """The runtimes whose image starts with one of the prefixes."""
    images = {each.name: each.settings.get("image") or "" for each in enabled_runtimes(values)}
    return [name for name, image in images.items() if image.startswith(tuple(prefixes))]


def fabric_pod(values: Values) -> Fields:
    """What a -fullnode pod needs in order to use the fabric, if that is attached."""
    needs: Fields = (values["fullnode"]["fabricPod"] or {}) if fabric_is_attached(values) else {}
    if not needs.get("pci"):
        return needs
    from trainstack.bundle.runtimes.pci import topology_needs

    return combine(topology_needs(needs["pci"]), needs)


def nvlink_env(values: Values, name: str) -> dict[str, str]:
    """NCCL fails where NVLink joins nodes, unless the pod has an IMEX channel. A claim gives it one."""
    this = runtime(values, name)
    from_templates = this.fullnode and values["fullnode"]["claimTemplates"]
    has_claim = from_templates or dig(this.settings, "pod", "resources", "claims")
    return {NVLINK_SWITCH: "0"} if Machine.of(values).has_multi_node_nvlink and not has_claim else {}


def topology_group(values: Values, name: str) -> dict[str, str]:
    """The annotation by which Kueue keeps an MPI launcher with its nodes, if the runtime asks for a level."""
    this = runtime(values, name)
    of_node = (values["fullnode"], fabric_pod(values)) if this.fullnode else ()
    annotations: Fields = {}
    for each in (*of_node, this.settings["pod"]):
        annotations |= without_nulls(each.get("annotations") or {})
    return {groups.NAME: "mpi"} if groups.may_join(annotations) and groups.NAME not in annotations else {}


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
    return requests


def gke_interfaces(values: Values) -> list[dict[str, str]]:
    """The pod's NICs, as GKE's annotation lists them. Empty on any other fabric."""
    fabric = values["machine"]["fabric"]
    if not (fabric["interfaces"] and fabric["networks"] and fabric_is_attached(values)):
        return []
    pairs = [("eth0", "default"), *zip(fabric["interfaces"], fabric["networks"], strict=False)]
    return [{"interfaceName": interface, "network": network} for interface, network in pairs]


def is_roce(values: Values) -> bool:
    """Whether pods request RDMA devices that send over Ethernet, and so need an address on each NIC."""
    fabric = values["machine"]["fabric"]
    return bool(fabric["resource"]) and (fabric["kind"] or "").lower().startswith("roce")


def multus_networks(values: Values) -> list[str]:
    """The pod's secondary networks on RoCE, as Multus's annotation lists them."""
    attached = is_roce(values) and fabric_is_attached(values)
    return list(values["machine"]["fabric"]["networks"] or []) if attached else []
