helmDefaults:
  createNamespace: true
  timeout: 600
releases:
- name: kubeflow-trainer
  namespace: kubeflow-system
  chart: oci://ghcr.io/kubeflow/charts/kubeflow-trainer
  version: 2.3.0
  values:
  - 010-kubeflow-trainer/values.yaml
  wait: true
- name: training-runtimes
  namespace: kubeflow-system
  chart: ./020-training-runtimes
  needs:
  - kubeflow-system/kubeflow-trainer
  disableValidationOnInstall: true
