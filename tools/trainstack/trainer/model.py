"""Read-only views of a TrainJob and a runtime that have passed their schemas."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import (
    CLUSTER_RUNTIME,
    CONTROLLER,
    FLUX_SCRIPTS,
    LAUNCHER_LABEL,
    PLAIN,
    POD_PATH,
)
from trainstack.trainer.gotypes import round_trip


class RuntimeKey(NamedTuple):
    """What a `runtimeRef` points at. A cluster runtime has an empty namespace."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: str, namespace: str | None, name: str) -> "RuntimeKey":
        """The key as seen from `namespace`."""
        return cls(kind, "" if kind == CLUSTER_RUNTIME else namespace or "default", name)


class Runtime:
    """A TrainingRuntime or ClusterTrainingRuntime, with its defaults filled in."""

    def __init__(self, data: Object, written: Object) -> None:
        self.data = data
        self.written = written
        """The same object without the defaults."""
        self.labels: Object = data.get("metadata", {}).get("labels") or {}
        self.spec: Object = data.get("spec", {})
        self.policy: str = next((name for name in self.spec.get("mlPolicy", ()) if name != "numNodes"), PLAIN)
        """The name of its ML policy, such as `torch`, or `PLAIN`."""
        self.settings: Object = self.spec.get("mlPolicy", {}).get(self.policy, {})
        """The fields of its ML policy, such as `mlPolicy.mpi`."""
        self.schedulers: Object = self.spec.get("podGroupPolicy", {})
        """Its `podGroupPolicy`, which may be empty."""

    @property
    def name(self) -> str:
        """Its `metadata.name`."""
        return str(dig(self.data, "metadata", "name", default=""))

    @cached_property
    def template(self) -> Object:
        """The JobSet's `metadata` and `spec`, as the controller reads them."""
        return round_trip({"metadata": {}, "spec": {}, **self.spec.get("template", {})})

    @property
    def jobs(self) -> list[Object]:
        """Its replicated jobs, as the controller reads them."""
        return list(self.template["spec"].get("replicatedJobs", ()))

    @cached_property
    def job_names(self) -> list[str]:
        """Their names."""
        return [job["name"] for job in self.jobs]

    @cached_property
    def claimed_volumes(self) -> frozenset[str]:
        """The volumes that JobSet adds to the pods, from its `volumeClaimPolicies`."""
        policies = self.template["spec"].get("volumeClaimPolicies", ())
        claims = (claim for each in policies for claim in each.get("templates", ()))
        return frozenset(dig(claim, "metadata", "name") for claim in claims)

    @cached_property
    def is_flux_launch(self) -> bool:
        """Whether it starts Flux through trainstack's entrypoint, and not through `mlPolicy.flux`."""
        volumes = (volume for job in self.jobs for volume in dig(job, *POD_PATH, "volumes", default=()))
        mounts_scripts = any(dig(volume, "configMap", "name") == FLUX_SCRIPTS for volume in volumes)
        return self.policy != "flux" and (mounts_scripts or self.labels.get(LAUNCHER_LABEL) == "flux")


@dataclass(eq=False, repr=False)
class TrainJob:
    """A TrainJob, with its defaults filled in. Absent parts read as empty."""

    name: str
    namespace: str
    spec: Object
    trainer: Object
    env: list[Object] = field(init=False)
    """`spec.trainer.env`, as written."""
    resources: Object | None = field(init=False)
    """`spec.trainer.resourcesPerNode` with canonical quantities, or None if left out."""

    def __post_init__(self) -> None:
        self.env = self.trainer.get("env", [])
        resources = self.trainer.get("resourcesPerNode")
        self.resources = None if resources is None else round_trip(resources)

    @classmethod
    def of(cls, data: Object, namespace: str = "") -> "TrainJob":
        """The view of a whole object. `namespace` is where it goes if it names none."""
        metadata, spec = data.get("metadata", {}), data.get("spec", {})
        # The API server keeps 58 characters of a `generateName` and adds 5 of its own.
        name = metadata.get("name") or metadata.get("generateName", "")[:58] + "xxxxx"
        return cls(name, metadata.get("namespace") or namespace, spec, spec.get("trainer", {}))

    @property
    def runtime_key(self) -> RuntimeKey:
        """The runtime that it refers to."""
        ref = self.spec.get("runtimeRef", {})
        return RuntimeKey.of(ref.get("kind", ""), self.namespace, ref.get("name", ""))

    @property
    def managed_elsewhere(self) -> bool:
        """Whether `managedBy` hands it to another controller."""
        return bool(self.spec.get("managedBy", CONTROLLER) != CONTROLLER)
