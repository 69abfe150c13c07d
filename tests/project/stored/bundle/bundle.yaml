apiVersion: trainstack/v1alpha1
kind: Bundle
deployer: helm
criteria:
  service: lab
trainerVersion: 2.3.0
runtimes:
- torch
workloadNamespaces:
- default
constraints:
- name: K8s.server.version
  value: '>= 1.33'
releases:
- name: kubeflow-trainer
  namespace: kubeflow-system
  component: kubeflow-trainer
  chart: oci://ghcr.io/kubeflow/charts/kubeflow-trainer
  version: 2.3.0
  values: 010-kubeflow-trainer/values.yaml
  needs: []
- name: training-runtimes
  namespace: kubeflow-system
  component: training-runtimes
  path: 020-training-runtimes
  needs:
  - kubeflow-trainer
