"""Read-only views of a TrainJob and a runtime that have passed their schemas."""

from dataclasses import dataclass
from functools import cached_property

from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.trainer import constants
from trainstack.trainer.gotypes import round_trip
from trainstack.trainer.jobset.children import claim_templates


def trainer_job(runtime: Object) -> Object:
    """The replicated job that gets a TrainJob's `spec.trainer`. Empty if there is none."""
    jobs = maps_in(dig(runtime, *constants.JOBS_PATH))
    ancestor = ("template", "metadata", "labels", constants.ANCESTOR_LABEL)
    return next((each for each in jobs if dig(each, *ancestor) == constants.TRAINER), {})


def pod_specs(runtime: Object) -> list[Object]:
    """That of each replicated job. The runtime need not have passed its schema."""
    return [as_map(dig(job, *constants.POD_PATH)) for job in maps_in(dig(runtime, *constants.JOBS_PATH))]


@dataclass(frozen=True)
class RuntimeKey:
    """What a `runtimeRef` points at. A cluster runtime has an empty namespace."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: str, namespace: str | None, name: str) -> "RuntimeKey":
        """The key as seen from `namespace`."""
        return cls(kind, "" if kind == constants.CLUSTER_RUNTIME else namespace or "default", name)


@dataclass(frozen=True, eq=False, repr=False)
class Runtime:
    """A TrainingRuntime or ClusterTrainingRuntime, with its defaults filled in."""

    data: Object
    written: Object
    """The same object without the defaults."""

    @cached_property
    def labels(self) -> Object:
        return as_map(dig(self.data, "metadata", "labels"))

    @cached_property
    def spec(self) -> Object:
        return as_map(self.data.get("spec"))

    @cached_property
    def policy(self) -> str:
        """The name of its ML policy, such as `torch`, or `PLAIN`."""
        return next((name for name in self.spec.get("mlPolicy", ()) if name != "numNodes"), constants.PLAIN)

    @cached_property
    def settings(self) -> Object:
        """The fields of its ML policy, such as `mlPolicy.mpi`."""
        return as_map(dig(self.spec, "mlPolicy", self.policy))

    @cached_property
    def schedulers(self) -> Object:
        """Its `podGroupPolicy`, which may be empty."""
        return as_map(self.spec.get("podGroupPolicy"))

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
        return frozenset(name for _, name, _ in claim_templates(self.template["spec"]))

    @cached_property
    def is_flux_launch(self) -> bool:
        """Whether it starts Flux through trainstack's entrypoint, and not through `mlPolicy.flux`."""
        pods = (dig(job, *constants.POD_PATH) for job in self.jobs)
        mounted = {dig(volume, "configMap", "name") for pod in pods for volume in pod.get("volumes", ())}
        is_labelled = self.labels.get(constants.LAUNCHER_LABEL) == "flux"
        return self.policy != "flux" and (is_labelled or constants.FLUX_SCRIPTS in mounted)


@dataclass(frozen=True, eq=False, repr=False)
class TrainJob:
    """A TrainJob, with its defaults filled in. Absent parts read as empty."""

    name: str
    namespace: str
    spec: Object
    trainer: Object
    env: list[Object]
    """`spec.trainer.env`, as written."""
    resources: Object | None
    """`spec.trainer.resourcesPerNode` with canonical quantities, or None if left out."""

    @classmethod
    def of(cls, data: Object, namespace: str = "") -> "TrainJob":
        """The view of a whole object. `namespace` is where it goes if it names none."""
        metadata, spec = data.get("metadata", {}), data.get("spec", {})
        # The API server keeps 58 characters of a `generateName` and adds 5 of its own.
        name = metadata.get("name") or metadata.get("generateName", "")[:58] + "xxxxx"
        trainer = spec.get("trainer", {})
        resources = round_trip(trainer["resourcesPerNode"]) if "resourcesPerNode" in trainer else None
        namespace = metadata.get("namespace") or namespace
        return cls(name, namespace, spec, trainer, trainer.get("env", []), resources)

    @cached_property
    def runtime_key(self) -> RuntimeKey:
        """The runtime that it refers to."""
        ref = self.spec.get("runtimeRef", {})
        return RuntimeKey.of(ref.get("kind", ""), self.namespace, ref.get("name", ""))

    @property
    def managed_elsewhere(self) -> bool:
        """Whether `managedBy` hands it to another controller."""
        return bool(self.spec.get("managedBy", constants.CONTROLLER) != constants.CONTROLLER)
