"""Readers that turn files, charts and bundles into releases for the engine."""
