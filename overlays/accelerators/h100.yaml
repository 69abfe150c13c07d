# NVIDIA H100.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: h100
spec:
  criteria: {accelerator: h100}
  requires:
    service: [eks, gke, aks, self-managed]
