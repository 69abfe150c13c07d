"""Read-only checks of a live cluster against a bundle."""
