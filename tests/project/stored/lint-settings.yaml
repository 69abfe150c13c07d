strict: true
trainerVersion: "2.3"
exclude: [vendor/]
rules:
  hook/required: on
ignore:
  - {rules: [job/*], objects: [ClusterTrainingRuntime/torch], reason: It is only an example.}
