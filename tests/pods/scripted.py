"""Jobs whose ranks run a few lines of bash, on runtimes that share a folder with the test."""

from pods.images.catalog import image
from trainstack.documents import dump

LAUNCHERS = {
    "torch": "torch-distributed",
    "jax": "jax-distributed",
    "mpi": "mpi-distributed",
    "flux": "flux-launch",
}
SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "tokens", "namespace": "default"},
    "stringData": {"FROM_ENV_FROM": "all keys", "token": 'a "secret"\nof $two lines'},
}
ONE_POD_A_NODE = {
    "topologyKey": "kubernetes.io/hostname",
    "labelSelector": {},
    "matchLabelKeys": ["jobset.sigs.k8s.io/jobset-name"],
}
FABRIC = {"TRAINSTACK_FABRIC_SCRIPT": "/data/nccl.sh", "NCCL_LIB_DIR": "/data"}
RESTRICTED = {
    "runAsUser": 1000,
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}
SETTINGS = {
    "env": {
        "FROM_RUNTIME": "12.10",
        "FROM_VALUE_FROM": {"valueFrom": {"secretKeyRef": {"name": "tokens", "key": "token"}}},
    },
    "pod": {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ONE_POD_A_NODE]}},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "envFrom": [{"secretRef": {"name": "tokens"}}],
    },
    "runtimes": {
        **{f"{name}-retry": {"from": source, "restarts": 1} for name, source in LAUNCHERS.items()},
        **{
            f"{name}-{variant}": {"from": source, "pod": {"terminationGracePeriodSeconds": seconds}}
            for name, source in LAUNCHERS.items()
            for variant, seconds in (("patient", 90), ("hasty", 8))
        },
        **{f"{name}-tuned": {"from": LAUNCHERS[name], "env": FABRIC} for name in ("torch", "jax")},
        **{f"{name}-watched": {"from": source, "hangSeconds": 20} for name, source in LAUNCHERS.items()},
        "torch-revived": {"from": "torch-watched", "onHang": "restart"},
        "torch-restricted": {"from": "torch-distributed", "pod": {"securityContext": RESTRICTED}},
        "mpi-version-5": {"from": "mpi-distributed", "image": image("openmpi5")},
    },
}
# Each rank notes its start in /data/starts. `work` lasts until the test makes /data/finish.
PREAMBLE = """
rank=${RANK:-${JAX_PROCESS_ID:-$OMPI_COMM_WORLD_RANK}}
echo "$rank $HOSTNAME" >> /data/starts
await() { until [ -e "/data/$1" ]; do sleep 0.5; done; }
work() { await finish; }
"""


class Scripted:
    def __init__(self, training, folder):
        values = folder / "settings.yaml"
        values.write_text(dump(SETTINGS))
        training.install("--values", f"training-runtimes:{values}")
        training.apply(SECRET)
        self.training = training
        self.data = training.shared_claim("data")
        self.touch("starts")

    def submit(self, launcher, script, variant=None, nodes=2, ranks_per_node=1, **trainer):
        program = ["bash", "-c", PREAMBLE + script]
        start = {
            "torch": {"command": ["torchrun", "--no-python", *program]},
            "jax": {"command": program},
            "mpi": {"command": ["mpirun", "--bind-to", "none", *program]},
            "flux": {"args": program},
        }
        resources = {"requests": {"cpu": 1}}
        size = {"numNodes": nodes, "numProcPerNode": ranks_per_node, "resourcesPerNode": resources}
        self.last = {
            "apiVersion": "trainer.kubeflow.org/v1alpha1",
            "kind": "TrainJob",
            "metadata": {"name": launcher, "namespace": "default"},
            "spec": {
                "runtimeRef": {"name": f"{launcher}-{variant}" if variant else LAUNCHERS[launcher]},
                "trainer": {**size, **start[launcher], **trainer},
            },
        }
        return self.training.submit(self.last)

    def touch(self, name):
        (self.data / name).touch()
        (self.data / name).chmod(0o666)

    def files(self, pattern):
        return sorted(path.name for path in self.data.glob(pattern))

    def starts(self):
        """The rank and the host name of each start so far."""
        lines = (self.data / "starts").read_text().splitlines()
        return [(int(rank), host) for rank, host in map(str.split, lines)]

    def await_starts(self, job, count):
        job.wait_until(lambda: len(self.starts()) >= count, f"{count} starts of a rank")

    def pod_of(self, job, rank):
        host = dict(self.starts())[rank].partition(".")[0]

        def running():
            return [each for each in job.running_pods() if each["spec"]["hostname"] == host]

        (pod,) = job.wait_until(
            running, f"{host} to run"
        )  # A program starts before its pod's status says so.
        return pod
