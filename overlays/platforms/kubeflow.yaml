# Kubeflow Trainer. The base overlay brings it, so no choice of criteria can lose it.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: kubeflow
spec:
  criteria: {platform: kubeflow}
