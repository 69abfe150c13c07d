# Training on a3-megagpu-8g.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: h100-gke-training
spec:
  criteria: {service: gke, accelerator: h100, os: cos, intent: training, platform: kubeflow}
