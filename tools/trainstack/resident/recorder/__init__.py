"""Keeps a record of every TrainJob. docs/recorder.md describes it."""
