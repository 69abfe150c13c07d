apiVersion: trainstack/v1alpha1
kind: ResolvedRecipe
criteria:
  service: lab
layers:
- base
- lab
- redundant
constraints:
- name: K8s.server.version
  value: '>= 1.33'
notices: []
options: {}
components:
- name: kubeflow-trainer
  version: 2.3.0
  namespace: kubeflow-system
  source: oci://ghcr.io/kubeflow/charts
  chart: kubeflow-trainer
  values:
    manager:
      replicas: 2
      nodeSelector:
        pool: system
    jobset:
      install: false
- name: training-runtimes
  version: null
  namespace: kubeflow-system
  dependencyRefs:
  - kubeflow-trainer
  manifestFiles:
  - manifests/runtime.yaml.j2
  values:
    image: example.test/torch:1.10
