# Training on Standard_ND96isr_H100_v5, over InfiniBand.
apiVersion: trainstack/v1alpha1
kind: Recipe
metadata:
  name: h100-aks-training
spec:
  criteria: {service: aks, accelerator: h100, os: ubuntu, intent: training, platform: kubeflow}
