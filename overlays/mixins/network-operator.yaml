# NVIDIA's Network Operator, which offers InfiniBand or RoCE NICs to pods. AKS has it anyway.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: network-operator
spec:
  requires:
    service: [aks, self-managed]
  componentRefs:
    - name: network-operator
    - name: nic-cluster-policy
