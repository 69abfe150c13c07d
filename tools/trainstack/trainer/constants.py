"""Names that Trainer gives a meaning to."""

from typing import Any

Object = dict[str, Any]
"""A Kubernetes object or a part of one, as plain data."""

GROUP = "trainer.kubeflow.org"
TRAIN_JOB = "TrainJob"
CLUSTER_RUNTIME = "ClusterTrainingRuntime"
NAMESPACED_RUNTIME = "TrainingRuntime"
RUNTIME_KINDS = (CLUSTER_RUNTIME, NAMESPACED_RUNTIME)
CONTROLLER = f"{GROUP}/trainjob-controller"

ANCESTOR_LABEL = f"{GROUP}/trainjob-ancestor-step"
TRAINER = "trainer"
NODE = "node"
LAUNCHER = "launcher"
INITIALIZERS = {"dataset": "dataset-initializer", "model": "model-initializer"}
"""Each field of `spec.initializer`, and the name of its job, ancestor and container."""

ML_POLICIES = ("torch", "mpi", "jax", "xgboost", "flux")
PLAIN = "plain"
RENDEZVOUS_PORT = 29500
MAX_NAME = 63

LAUNCHER_LABEL = "trainstack.io/launcher"
FLUX_SCRIPTS = "flux-entrypoint"
"""The ConfigMap that a bundle puts in each workload namespace."""

JOBS_PATH = ("spec", "template", "spec", "replicatedJobs")
"""Where a runtime keeps its replicated jobs."""
POD_PATH = ("template", "spec", "template", "spec")
"""Where a replicated job keeps its pod spec."""
TRAINER_PATH = ("spec", "trainer")
REF_PATH = ("spec", "runtimeRef")
