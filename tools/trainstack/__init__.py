"""Helm bundles for GPU training on Kubernetes. The public Python interface is `trainstack.api`."""

__version__ = "0.1.0"
