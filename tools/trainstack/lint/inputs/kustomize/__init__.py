"""Kustomizations among the inputs.

`tree` reads what one refers to, `build` runs kustomize, `trace` finds where each field of the output
was written, and `reader` decides what to build.
"""
