apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata: {name: lab}
spec:
  criteria: {service: lab}
  componentRefs:
    - name: training-runtimes
      overrides: {image: "example.test/torch:1.10"}
