nfd:
  enabled: false  # the GPU Operator brings Node Feature Discovery, and a cluster can have only one
