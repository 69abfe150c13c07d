# Amazon EKS. Every GPU machine has EFA.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: eks
spec:
  base: managed-cloud
  criteria: {service: eks}
  requires: {accelerator: any}
  defaults: {os: ubuntu}
  notices:
    - >-
      EFA works only on nodes launched with their EFA interfaces, and in an image that has libfabric and
      aws-ofi-nccl. Without those NCCL falls back to TCP, with no error.
  componentRefs:
    - name: aws-efa
    - name: training-runtimes
      overrides:
        machine:
          fabric: {kind: EFA, resource: vpc.amazonaws.com/efa}
        fullnode:
          fabricPod:
            env:
              FI_EFA_FORK_SAFE: "1"  # data loaders fork
              NCCL_SOCKET_IFNAME: eth0  # ranks meet on the pod's own interface
