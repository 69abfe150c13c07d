# The parent of whatever has Arm CPUs.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: arm64
spec:
  componentRefs:
    - name: training-runtimes
      overrides:
        machine: {arch: arm64}
        runtimes:
          torch-distributed:
            image: nvcr.io/nvidia/pytorch:25.11-py3  # pytorch/pytorch is built for amd64 alone
