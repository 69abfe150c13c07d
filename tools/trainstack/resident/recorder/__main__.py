"""Starts the recorder."""
