"""Rules, findings and report formats. `lint.runner.lint` is the entry point."""
