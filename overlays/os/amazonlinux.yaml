# The EKS-optimized Amazon Linux 2023 NVIDIA image, which has the driver and the container toolkit.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: amazonlinux
spec:
  criteria: {os: amazonlinux}
  requires:
    service: [eks]
  constraints:
    - {name: OS.release.ID, value: amzn}
  notices:
    - Use the AL2023 NVIDIA node image, with driver 580 or later. The default training images are built on CUDA 13.
  componentRefs:
    - name: gpu-operator
      overrides:
        driver: {enabled: false}
        toolkit: {enabled: false}
    - name: nvidia-dra-driver-gpu
      ifPresent: true
      overrides:
        nvidiaDriverRoot: /
