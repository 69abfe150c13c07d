# Kueue, with one ClusterQueue and a default LocalQueue in each workload namespace.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: kueue
spec:
  componentRefs:
    - name: kueue
    - name: kueue-cluster-queue
    - name: kueue-local-queue
