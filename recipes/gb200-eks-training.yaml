# Training on p6e-gb200.36xlarge, with the DRA driver for NVLink between nodes.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: gb200-eks-training
spec:
  criteria: {service: eks, accelerator: gb200, os: ubuntu, intent: training, platform: kubeflow}
  with: [dra-driver]
