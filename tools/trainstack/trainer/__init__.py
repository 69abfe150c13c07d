"""Kubeflow Trainer, offline: what its webhooks admit and what its controller creates."""
