# Training: one lost pod ends a job, so a driver upgrade waits for the node's jobs.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: training
spec:
  criteria: {intent: training}
  componentRefs:
    - name: gpu-operator
      ifPresent: true
      overrides:
        driver:
          upgradePolicy:
            waitForCompletion:
              podSelector: jobset.sigs.k8s.io/jobset-name
