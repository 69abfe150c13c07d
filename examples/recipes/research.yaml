# Two teams share H100s on EKS through Kueue.
apiVersion: trainstack/v1alpha1
kind: Recipe
spec:
  criteria: {service: eks, accelerator: h100}
  with: [kueue, monitoring]
  workloadNamespaces: [vision, speech]
  dropRuntimes: [jax-distributed]
  scheduling:
    system:
      nodeSelector: {pool: system}
    accelerated:
      nodeSelector: {pool: gpu}
      tolerations:
        - {key: dedicated, operator: Equal, value: gpu, effect: NoSchedule}
  componentRefs:
    - name: training-runtimes
      overrides:
        env: {NCCL_DEBUG: INFO}
