# The chart of `--deployer chart`. A bundle adds Trainer's chart as its dependency, and fills templates/.
apiVersion: v2
name: trainstack
description: Kubeflow Trainer, JobSet, training runtimes and Flux entrypoints in one release
type: application
version: 0.1.0
