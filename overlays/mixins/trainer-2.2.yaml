# Kubeflow Trainer 2.2.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: trainer-2.2
spec:
  notices:
    - >-
      On Trainer 2.2 a job's resourcesPerNode replaces the runtime's resources whole. A job that sets it on a
      -fullnode runtime must repeat the GPUs and the fabric.
  componentRefs:
    - {name: kubeflow-trainer, version: 2.2.1}
