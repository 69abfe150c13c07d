# The parent of every service that has GPUs.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: gpu-cluster
spec:
  constraints:
    - {name: K8s.server.version, value: ">= 1.33"}  # the oldest that GPU Operator 26.7 is validated on
  componentRefs:
    - name: gpu-operator
