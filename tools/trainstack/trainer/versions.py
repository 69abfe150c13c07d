"""The versions of Trainer, as a table of what each one changes.

    if version.has(Behaviour.MERGES_RESOURCES): ...

No other module compares versions or names one. A version that changes nothing is one more row.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from trainstack.documents import Location, TrainstackError, Version


class Behaviour(StrEnum):
    """Something that only some versions do."""

    # The chart
    TEMPLATES_CRDS = "The CRDs are templates, so Helm owns them."
    KEEPS_CRDS_ON_UNINSTALL = "`helm uninstall` leaves the CRDs."

    # Schemas
    HAS_POD_TEMPLATE_OVERRIDES = "A TrainJob has podTemplateOverrides, labels and annotations."
    HAS_RUNTIME_PATCHES = "A TrainJob has runtimePatches."
    HAS_PROCESS_WORDS = "numProcPerNode may be auto, cpu or gpu, and torch has it and an elasticPolicy."
    HAS_JAX_XGBOOST_AND_FLUX = "A runtime can have these three policies."
    HAS_DEADLINE = "A TrainJob has activeDeadlineSeconds."
    HAS_TRAINER_STATUS = "A TrainJob's status has the trainer's progress."
    HAS_ENV_INJECTION = "The torch policy has envInjection."
    HAS_OPTIMIZATION_JOB = "There is a kind OptimizationJob."
    HAS_UNDESCRIBED_FIELDS = "The CRDs have new fields that our schemas lack, so an unknown one may be valid."
    EMBEDS_NEWER_POD_FIELDS = "Pod templates have the fields of Kubernetes 1.36."
    JOBSET_CLAIMS_VOLUMES = "A JobSet has volumeClaimPolicies."
    JOBSET_RESTARTS_IN_PLACE = "A JobSet has the restart strategy InPlaceRestart."
    JOBSET_RESTARTS_ONE_JOB = "A JobSet has the RestartJob actions."
    PATCHES_GRACE_PERIOD = "A patch can set terminationGracePeriodSeconds."
    LIMITS_SIZES = "Texts and lists have a greatest length."
    TAKES_LONG_WORDS = "A word of a command may have 1 MiB, not 64 KiB."
    LIMITS_JOB_NAMES = "The name of a runtime's replicated job has at most 20 characters."
    REFUSES_BARE_STORAGE_URI = "A storageUri needs a scheme."
    REFUSES_LOW_COUNTS = "numNodes is at least 0, and numProcPerNode at least 1."
    REFUSES_NEGATIVE_TIMEOUT = "The coscheduling timeout is at least 0."
    REFUSES_TWO_SCHEDULERS = "A runtime has coscheduling or volcano, not both."

    # Webhooks
    SKIPS_WEBHOOK_BY_LABEL = "A label on a runtime turns its webhook off."
    CHECKS_EVERY_TORCH_JOB = "A torch job is checked even if it has no numProcPerNode."
    CHECKS_INITIALIZER_MOUNT = "An initializer must mount the volume `initializer`."
    CHECKS_FLUX_PROCESSES = "A Flux job needs a process on each node."
    CHECKS_TORCHTUNE_ARGUMENTS = "torchtune's arguments are read by value, and some are refused."
    CHECKS_INHERITED_TORCHTUNE_NODES = "torchtune's limit on nodes applies to the runtime's count too."
    CHECKS_EVERY_PRIORITY_CLASS = "Under Volcano, the check goes on after a system priority class."
    CHECKS_NAME_LENGTH = "A TrainJob whose pods' names would be too long is refused."
    CHECKS_PATCHED_POD_FIELDS = "A patch's volumes, mounts and tolerations must be valid."
    RESERVES_MPI_VARIABLES = "A job may not set the launcher's OMPI_MCA_ variables."
    JOBSET_CHECKS_COORDINATOR_LABEL = (
        "A JobSet whose coordinator's address is too long for a label is refused."
    )
    DEPRECATES_NAMESPACED_RUNTIMES = "The deprecation label counts on a TrainingRuntime too."

    # The controller
    LEAVES_MANAGED_JOBS = "A job that managedBy hands to another controller gets no objects."
    MERGES_RESOURCES = "resourcesPerNode is merged into the runtime's resources, and needs an mlPolicy."
    PATCHES_ADD_JOBS = "A patch for a job that the runtime lacks adds that job."
    MERGES_INIT_CONTAINER_PORTS = "The ports of init containers are merged as those of containers are."
    KEEPS_UNNAMED_PORTS = "Two ports without a name are two ports."
    KEEPS_FILE_KEY_REF = "A job's variable keeps its fileKeyRef."
    CONFIGURES_WITHOUT_TRAINER_SPEC = "A policy sets its variables even if the job has no spec.trainer."
    REPLICATES_JOBS = "The trainer job can have several replicas, which share numNodes."
    SUPPORTS_RESOURCE_CLAIMS = "A job can use DRA claims. How they join the runtime's is not described."
    DROPS_SUSPENDED_VOLCANO_GROUP = "A suspended job has no Volcano PodGroup."
    JAX_NEEDS_NO_TRAINER_JOB = "The JAX policy doesn't panic on a runtime without a trainer job."
    MPI_SETS_KEY_MODES = "The files of the SSH key have modes."
    MPI_LISTS_REPLICAS = "The hostfile lists every replica of a job."
    MPI_SETS_PRTE_VARIABLES = "The launcher gets the PRTE_MCA_ variables, which Open MPI 5 reads."
    MPI_NODES_GET_IMAGE = "The job's image reaches the launcher and the nodes."
    MPI_NODES_GET_RESOURCES = "resourcesPerNode reaches the nodes, even without runLauncherAsNode."
    FLUX_KEEPS_RUNTIME_COMMAND = "The Flux policy runs the runtime's command if the job has none."
    FLUX_DECLARES_CORES = "The Flux policy declares one core for each process."
    FLUX_MOUNTS_SHARED_MEMORY = "The Flux policy mounts /dev/shm, read-only."
    FLUX_NEEDS_NO_NODE_COUNT = "The Flux policy doesn't panic on a job without numNodes."


@dataclass(frozen=True, eq=False, repr=False)
class Row:
    """What one version changes, against the row above it."""

    series: str
    adds: tuple[Behaviour, ...] | Mapping[Behaviour, str] = ()
    """If the version has not been run, each behaviour comes with its entry in the changelog."""
    ends: tuple[Behaviour, ...] = ()
    has_run: bool = False
    """Whether our tests have run against what the version ships."""
    can_render: bool = True


_ROWS = (
    Row(
        "2.1",
        adds=(Behaviour.HAS_POD_TEMPLATE_OVERRIDES, Behaviour.HAS_PROCESS_WORDS),
        has_run=True,
        can_render=False,
    ),
    Row(
        "2.2",
        adds=(
            Behaviour.HAS_RUNTIME_PATCHES,
            Behaviour.HAS_JAX_XGBOOST_AND_FLUX,
            Behaviour.HAS_DEADLINE,
            Behaviour.HAS_TRAINER_STATUS,
            Behaviour.EMBEDS_NEWER_POD_FIELDS,
            Behaviour.JOBSET_CLAIMS_VOLUMES,
            Behaviour.JOBSET_RESTARTS_IN_PLACE,
            Behaviour.JOBSET_CHECKS_COORDINATOR_LABEL,
            Behaviour.LIMITS_SIZES,
            Behaviour.CHECKS_EVERY_TORCH_JOB,
        ),
        ends=(Behaviour.HAS_POD_TEMPLATE_OVERRIDES, Behaviour.HAS_PROCESS_WORDS),
        has_run=True,
    ),
    Row(
        "2.3",
        adds=(
            Behaviour.TEMPLATES_CRDS,
            Behaviour.HAS_ENV_INJECTION,
            Behaviour.JOBSET_RESTARTS_ONE_JOB,
            Behaviour.PATCHES_GRACE_PERIOD,
            Behaviour.TAKES_LONG_WORDS,
            Behaviour.REFUSES_BARE_STORAGE_URI,
            Behaviour.SKIPS_WEBHOOK_BY_LABEL,
            Behaviour.CHECKS_INITIALIZER_MOUNT,
            Behaviour.CHECKS_FLUX_PROCESSES,
            Behaviour.CHECKS_TORCHTUNE_ARGUMENTS,
            Behaviour.RESERVES_MPI_VARIABLES,
            Behaviour.LEAVES_MANAGED_JOBS,
            Behaviour.MERGES_RESOURCES,
            Behaviour.PATCHES_ADD_JOBS,
            Behaviour.MERGES_INIT_CONTAINER_PORTS,
            Behaviour.JAX_NEEDS_NO_TRAINER_JOB,
            Behaviour.MPI_SETS_KEY_MODES,
            Behaviour.MPI_LISTS_REPLICAS,
            Behaviour.FLUX_KEEPS_RUNTIME_COMMAND,
            Behaviour.FLUX_DECLARES_CORES,
            Behaviour.FLUX_MOUNTS_SHARED_MEMORY,
        ),
        has_run=True,
    ),
    # The numbers are pull requests, as CHANGELOG/CHANGELOG-2.4.md in kubeflow/trainer lists them.
    Row(
        "2.4",
        adds={
            Behaviour.KEEPS_CRDS_ON_UNINSTALL: "#4122",
            Behaviour.HAS_OPTIMIZATION_JOB: "#3552",
            Behaviour.HAS_UNDESCRIBED_FIELDS: "#4005, #4027, #4217, #4254, #4265",
            Behaviour.LIMITS_JOB_NAMES: "#4394",
            Behaviour.REFUSES_LOW_COUNTS: "#3809",  # Despite the entry's title, its commit allows 0 nodes.
            Behaviour.REFUSES_NEGATIVE_TIMEOUT: "#3872",
            Behaviour.REFUSES_TWO_SCHEDULERS: "#4061",
            Behaviour.CHECKS_INHERITED_TORCHTUNE_NODES: "#4255",
            Behaviour.CHECKS_EVERY_PRIORITY_CLASS: "#3918",
            Behaviour.CHECKS_NAME_LENGTH: "#4389",
            Behaviour.CHECKS_PATCHED_POD_FIELDS: "#3961",
            Behaviour.DEPRECATES_NAMESPACED_RUNTIMES: "#3966",
            Behaviour.KEEPS_UNNAMED_PORTS: "#3926",
            Behaviour.KEEPS_FILE_KEY_REF: "#4197",
            Behaviour.CONFIGURES_WITHOUT_TRAINER_SPEC: "#4082",
            Behaviour.REPLICATES_JOBS: "#4250",
            Behaviour.SUPPORTS_RESOURCE_CLAIMS: "#4027",
            Behaviour.DROPS_SUSPENDED_VOLCANO_GROUP: "#4059",
            Behaviour.MPI_SETS_PRTE_VARIABLES: "#4029",
            Behaviour.MPI_NODES_GET_IMAGE: "#4301",
            Behaviour.MPI_NODES_GET_RESOURCES: "#4375",
            Behaviour.FLUX_NEEDS_NO_NODE_COUNT: "#3904",
        },
    ),
)


@dataclass(frozen=True)
class TrainerVersion:
    """A minor version of Trainer, with the JobSet that it comes with."""

    series: Version
    row: Row = field(compare=False, repr=False)
    behaviours: frozenset[Behaviour] = field(compare=False, repr=False)

    def has(self, behaviour: Behaviour) -> bool:
        return behaviour in self.behaviours

    def __lt__(self, other: "TrainerVersion") -> bool:
        return self.series < other.series

    def __str__(self) -> str:
        return str(self.series)


def _accumulated(rows: tuple[Row, ...]) -> Iterator[TrainerVersion]:
    behaviours: frozenset[Behaviour] = frozenset()
    for row in rows:
        behaviours = behaviours.union(row.adds).difference(row.ends)
        yield TrainerVersion(Version(map(int, row.series.split("."))), row, behaviours)


VERSIONS = tuple(_accumulated(_ROWS))
"""Oldest first."""

DEFAULT = [version for version in VERSIONS if version.row.has_run][-1]
"""The newest version that has been run."""


def first_with(behaviour: Behaviour) -> TrainerVersion:
    """The version that brought a behaviour, for a message that tells the user what to move to."""
    return next(version for version in VERSIONS if version.has(behaviour))


def named(text: str, where: Location | None = None) -> TrainerVersion:
    """The version that a user means by `2.3`, `2.3.0` or `v2.3.1`."""
    series = _series(text)
    for version in VERSIONS:
        if version.series == series:
            return version
    choices = ", ".join(map(str, VERSIONS))
    raise TrainstackError(f"unknown Trainer version '{text}'", where, f"Choose {choices}.")


def closest(pin: str | None) -> TrainerVersion:
    """The version by whose rules a bundle is judged. A team may pin a chart that is newer or older."""
    series = _series(pin)
    if series is None:
        return DEFAULT
    return max((version for version in VERSIONS if version.series <= series), default=VERSIONS[0])


def notes_on(pin: str | None) -> tuple[str, ...]:
    """What a command says, once, about the version that it judges by."""
    version, notes = closest(pin), []
    if pin and _series(pin) != version.series:
        notes.append(f"trainstack doesn't know Trainer {pin}, so it judges by the rules of {version}.")
    if not version.row.has_run:
        notes.append(
            f"Trainer {version} has not been run with trainstack. Its rules come from its changelog."
        )
    return tuple(notes)


def _series(text: str | None) -> Version | None:
    version = Version.parse(text)
    return version.series if version and len(version) > 1 else None
