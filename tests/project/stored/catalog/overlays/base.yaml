apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata: {name: base}
spec:
  requires: {service: any}
  constraints: [{name: K8s.server.version, value: ">= 1.33"}]
  componentRefs: [{name: kubeflow-trainer}]
