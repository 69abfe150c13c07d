"""Running the helm binary, charts on disk, and hook semantics."""
