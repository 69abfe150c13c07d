"""Helm's names and limits, and our defaults for it."""

DEFAULT_KUBE_VERSION = "1.34.0"
LONGEST_RELEASE = 53
MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
REPLACE_RUNTIMES = "templates/replace-runtimes.tpl"
"""A template of a bundle's charts. It prints nothing without a cluster, and adds no object to a release."""
OBJECTS_CHART = "trainstack-objects"
"""The subchart in which a single chart keeps plain objects of its own."""

SECRET_BYTES = 1024 * 1024
"""The most that Helm can store of a release."""
NEARLY_FULL = 0.9
