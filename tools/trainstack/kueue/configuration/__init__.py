"""Kueue's own configuration: what it refuses, what a bundle needs of it, and its effect on jobs."""
