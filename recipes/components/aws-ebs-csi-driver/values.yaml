storageClasses:  # the chart makes none by default
  - name: ebs-gp3
    allowVolumeExpansion: true
    parameters: {type: gp3, encrypted: "true"}
helmTester:
  enabled: false  # a test suite with cluster-wide rights and an image to mirror
