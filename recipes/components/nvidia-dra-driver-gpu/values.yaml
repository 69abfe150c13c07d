nvidiaDriverRoot: /run/nvidia/driver  # where the GPU Operator's driver container puts it
resources:
  gpus:
    enabled: false  # the device plugin hands out the GPUs; two allocators would give one away twice
kubeletPlugin:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
