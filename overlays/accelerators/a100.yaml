# NVIDIA A100.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: a100
spec:
  criteria: {accelerator: a100}
  requires:
    service: [eks, gke, aks, self-managed]
