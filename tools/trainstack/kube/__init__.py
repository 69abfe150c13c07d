"""Kubernetes facts: schemas, defaults, quantities, names and strategic merge."""
