manager:
  replicas: 2
  nodeSelector:
    pool: system
jobset:
  install: false
