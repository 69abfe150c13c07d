"""Kustomizations: `tree` reads what one refers to, `reader` builds it, and `trace` places its fields."""
