# What every bundle has, whatever its criteria: Trainer, the runtimes and the Flux scripts.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: base
spec:
  requires:
    service: any
  defaults:
    intent: training
    platform: kubeflow
  aliases:
    service: {self: self-managed, vanilla: self-managed}
    os: {al2023: amazonlinux}
  constraints:
    - {name: K8s.server.version, value: ">= 1.31"}
  componentRefs:
    - name: kubeflow-trainer
    - name: training-runtimes
    - name: flux-entrypoint
