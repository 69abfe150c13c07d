# NVIDIA B200. The catalog knows no such machine on AKS.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: b200
spec:
  criteria: {accelerator: b200}
  requires:
    service: [eks, gke, self-managed]
