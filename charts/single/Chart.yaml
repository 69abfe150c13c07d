# The chart of `--deployer chart`. A bundle adds Trainer's chart as a dependency, and fills both of ours.
apiVersion: v2
name: trainstack
description: Kubeflow Trainer, JobSet, training runtimes and Flux entrypoints in one release
type: application
version: 0.1.0
dependencies:
  - {name: trainstack-objects, version: 0.1.0}
