# The chart's affinity keeps the plugin on instance types with EFA, but it tolerates no GPU taint.
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: aws.amazon.com/efa, operator: Exists, effect: NoSchedule}
