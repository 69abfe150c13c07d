# The chart's own runtimes stay off, as they are by default: ours follow in a release of their own.
jobset:
  install: true  # false on a cluster that has JobSet already
