apiVersion: trainstack/v1alpha1
kind: Recipe
spec:
  catalog: catalog
  criteria: {service: lab}
  with: [redundant]
  set: ["trainer:jobset.install=false"]
  scheduling:
    system: {nodeSelector: {pool: system}}
