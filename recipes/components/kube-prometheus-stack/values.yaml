prometheus:
  prometheusSpec:
    # Scrape the monitors of every release, the GPU Operator's among them.
    serviceMonitorSelectorNilUsesHelmValues: false
    podMonitorSelectorNilUsesHelmValues: false
prometheus-node-exporter:
  tolerations:  # the chart's own, here so that a scheduling flag adds to it
    - {operator: Exists, effect: NoSchedule}
