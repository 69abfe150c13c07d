"""Copies the whole logs of a team's jobs to its volume. docs/recorder.md describes it."""
