managerConfig:
  # The chart takes its configuration as one text, so this replaces the default whole.
  # Bare pods and Deployments are not queued: a LocalQueue named "default" would hold every one in its namespace.
  # IgnoreUndeclared admits a job whose CPU, memory or fabric has no quota.
  controllerManagerConfigYaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    health:
      healthProbeBindAddress: ":8081"
    metrics:
      bindAddress: ":8443"
    webhook:
      port: 9443
    leaderElection:
      leaderElect: true
    integrations:
      frameworks:
        - batch/job
        - jobset.x-k8s.io/jobset
        - trainer.kubeflow.org/trainjob
    resources:
      quotaCheckStrategy: IgnoreUndeclared
