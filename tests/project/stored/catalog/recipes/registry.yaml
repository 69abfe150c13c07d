apiVersion: trainstack/v1alpha1
kind: ComponentRegistry
components:
  - name: kubeflow-trainer
    valueOverrideKeys: [trainer]
    helm:
      defaultRepository: oci://ghcr.io/kubeflow/charts
      defaultVersion: 2.3.0
      defaultNamespace: kubeflow-system
    nodeScheduling:
      system: {nodeSelectorPaths: [manager.nodeSelector]}
  - name: training-runtimes
    helm: {defaultNamespace: kubeflow-system}
    dependencyRefs: [kubeflow-trainer]
    manifestFiles: [manifests/runtime.yaml.j2]
