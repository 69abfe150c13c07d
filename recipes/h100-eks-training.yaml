# Training on p5.48xlarge, over EFA.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: h100-eks-training
spec:
  criteria: {service: eks, accelerator: h100, os: ubuntu, intent: training, platform: kubeflow}
