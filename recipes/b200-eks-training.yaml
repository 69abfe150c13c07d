# Training on p6-b200.48xlarge, over EFA.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: b200-eks-training
spec:
  criteria: {service: eks, accelerator: b200, os: ubuntu, intent: training, platform: kubeflow}
