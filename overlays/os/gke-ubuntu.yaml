# Google's NCCL plugins install beside Google's driver, which Ubuntu nodes don't get here.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: gke-ubuntu
spec:
  criteria: {service: gke, os: ubuntu}
  componentRefs:
    - name: training-runtimes
      overrides:
        fullnode: {attachFabric: false}
