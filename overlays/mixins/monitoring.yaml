# Prometheus, Alertmanager and Grafana, with GPU metrics from DCGM.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: monitoring
spec:
  notices:
    - Prometheus has no volume, so its data ends with its pod. Set kube-prometheus-stack:prometheus.prometheusSpec.storageSpec to keep it.
  componentRefs:
    - name: kube-prometheus-stack
    - name: gpu-operator
      ifPresent: true
      overrides:
        dcgmExporter:
          serviceMonitor:
            enabled: true
            honorLabels: true  # a metric's pod is the one that uses the GPU, not the exporter
