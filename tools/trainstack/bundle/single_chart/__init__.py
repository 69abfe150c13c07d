"""Folds a planned bundle into one chart, which wraps Trainer's."""
