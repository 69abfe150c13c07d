# NVIDIA's DRA driver, for ComputeDomains. GPUs stay with the device plugin.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: dra-driver
spec:
  requires:
    service: [eks, gke, aks, self-managed]
  constraints:
    - {name: K8s.server.version, value: ">= 1.34"}  # where DRA is on by default
  componentRefs:
    - name: nvidia-dra-driver-gpu
