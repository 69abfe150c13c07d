# Inference on p5.48xlarge, with GPU metrics.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: h100-eks-inference
spec:
  criteria: {service: eks, accelerator: h100, os: ubuntu, intent: inference, platform: kubeflow}
  with: [monitoring]
