# NVIDIA H200.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: h200
spec:
  criteria: {accelerator: h200}
  requires:
    service: [eks, gke, aks, self-managed]
