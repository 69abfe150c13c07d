seed:
  # A Secret of yours in each workload namespace, whose key `seed` holds at least 32 random bytes.
  # When this is empty, Helm makes the Secret flux-seed.
  existingSecret: ""
