# Trainer and the runtimes on a kind cluster without GPUs.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: kind-training
spec:
  criteria: {service: kind, intent: training, platform: kubeflow}
