kubeflow-trainer:
  manager.replicas: overlays/mixins/redundant.yaml:7
  manager.nodeSelector.pool: --system-node-selector:9
  jobset.install: --set:7
