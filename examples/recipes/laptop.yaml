# Trainer and its runtimes on kind, without GPUs.
apiVersion: trainstack/v1alpha1
kind: Recipe
spec:
  criteria: {service: kind}
