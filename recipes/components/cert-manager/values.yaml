crds:
  enabled: true  # the chart leaves them out by default
