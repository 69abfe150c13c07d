"""A cluster's jobs and their records: `jobs`, `logs`, `cancel` and `usage`."""
