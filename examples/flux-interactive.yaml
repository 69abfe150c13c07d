# With no command, the pods form a Flux cluster that stays up. docs/flux.md shows the way in.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: flux-interactive
spec:
  runtimeRef:
    name: flux-launch
  trainer:
    numNodes: 2
    resourcesPerNode:
      limits: {cpu: 4, memory: 4Gi}
