"""The schemas that ship with trainstack: generated for Kubernetes, written for Trainer and JobSet."""
