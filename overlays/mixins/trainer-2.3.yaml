# Kubeflow Trainer 2.3, the default.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: trainer-2.3
spec:
  componentRefs:
    - {name: kubeflow-trainer, version: 2.3.0}
