"""Names that Trainer gives a meaning to."""

GROUP = "trainer.kubeflow.org"
TRAINER_API = f"{GROUP}/v1alpha1"
JOBSET_GROUP = "jobset.x-k8s.io"
JOBSET_API = f"{JOBSET_GROUP}/v1alpha2"
JOBSET_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
JOB_NAME_LABEL = "batch.kubernetes.io/job-name"
ATTEMPT_LABEL = "jobset.sigs.k8s.io/restart-attempt"
TRAIN_JOB = "TrainJob"
CLUSTER_RUNTIME = "ClusterTrainingRuntime"
NAMESPACED_RUNTIME = "TrainingRuntime"
RUNTIME_KINDS = (CLUSTER_RUNTIME, NAMESPACED_RUNTIME)
CONTROLLER = f"{GROUP}/trainjob-controller"

ANCESTOR_LABEL = f"{GROUP}/trainjob-ancestor-step"
VALIDATION_LABEL = f"{GROUP}/webhook-validation"
TRAINER = "trainer"
NODE = "node"
LAUNCHER = "launcher"
INITIALIZERS = {"dataset": "dataset-initializer", "model": "model-initializer"}
"""Each field of `spec.initializer`, and the name of its job, ancestor and container."""
ANCESTOR_CONTAINERS = {TRAINER: NODE} | {name: name for name in INITIALIZERS.values()}
"""For each ancestor, the container that Trainer manages."""

PLAIN = "plain"
RENDEZVOUS_PORT = 29500
MAX_NAME = 63

LAUNCHER_LABEL = "trainstack.io/launcher"
SUBMIT_LABEL = "trainstack.io/submit"
"""It is on the TrainJob of a `submit` and on each of its ConfigMaps, with the id of the run."""
AGENT, GATE, VERDICT = "trainstack-agent", "trainstack-gate", "trainstack-verdict"
"""The containers that a bundle's runtimes put beside `node`. docs/agent.md describes them."""
LOST = 75
"""The exit code by which the last two say that the cluster ended an attempt."""
AGENT_CONTAINERS = (AGENT, GATE, VERDICT)
AGENT_LABEL = "trainstack.io/agent"
AGENT_FILES = "agent.trainstack.io"
"""The prefix of the annotations that carry the agent's files."""
AGENT_CODE = "code.bz2.base64"
AGENT_STATE = "trainstack-state"
"""The volume that those containers share with `node`."""
AGENT_SCRIPTS = "trainstack-scripts"
"""The volume with the scripts through which a launcher starts its ranks."""
DEFAULT_GRACE_SECONDS = 300
"""That of a pod with the agent."""
FABRIC_SCRIPT = "TRAINSTACK_FABRIC_SCRIPT"
"""The variable that names a script of the vendor's, which has NCCL's settings."""
NCCL_FILE = "/etc/nccl.conf"
"""Where the gate puts those settings."""
FLUX_SCRIPTS = "flux-entrypoint"
"""The ConfigMap that a bundle puts in each workload namespace."""

# What lint and the API server both tell a job on a bundle's MPI runtime.
MPI_IMAGE_REMEDY = (
    "Use a runtime that the recipe makes with `from` and `image`, "
    "or flux-launch, which takes a job's image and runs MPI programs"
)
MPI_NODES_REMEDY = (
    "Set numNodes (in the SDK: num_nodes) to 2 or more, "
    "or use flux-launch, which runs MPI programs on one node too"
)

CONTAINER_LISTS = ("containers", "initContainers")
SIDES = ("limits", "requests")
"""Of a container's `resources`."""
JOBS_PATH = ("spec", "template", "spec", "replicatedJobs")
"""Where a runtime keeps its replicated jobs."""
POD_PATH = ("template", "spec", "template", "spec")
"""Where a replicated job keeps its pod spec."""
TRAINER_PATH = ("spec", "trainer")
NODES_PATH = (*TRAINER_PATH, "numNodes")
PROCESSES_PATH = (*TRAINER_PATH, "numProcPerNode")
RESOURCES_PATH = (*TRAINER_PATH, "resourcesPerNode")
REF_PATH = ("spec", "runtimeRef")
