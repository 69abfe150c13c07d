- id: trainstack-lint
  name: trainstack lint
  description: Check Kubernetes manifests, TrainJobs, Helm charts and bundles, with no cluster.
  entry: trainstack lint
  language: python
  files: \.(ya?ml|json|tpl)$
  # Jobs are judged with their runtimes, and hooks with their release, so the changed files are not enough.
  pass_filenames: false
  args: ["."]
