apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata: {name: redundant}
spec:
  componentRefs:
    - name: kubeflow-trainer
      overrides: {manager: {replicas: 2}}
