"""The code of the rules. `checks` says how to write one, and `pages/` has their texts."""

FAMILIES = {
    "yaml": ("yaml",),
    "schema": ("schema",),
    "admission": ("admission", "reading"),
    "hook": ("hook_spelling", "hook_life"),
    "release": ("release", "kueue_release"),
    "job": (
        *("job.settings", "job.pods", "job.machine", "job.references", "job.job_set", "job.resources"),
        *("job.mpi", "job.flux", "job.world_size", "job.addresses", "job.waiting", "job.initializers"),
        *("job.claims", "job.start", "job.placement", "job.queues", "job.queue_fit", "job.kueue_keys"),
        "reading",
    ),
    "values": ("values",),
}
"""The modules of this package whose checks run while any rule of the family is on."""
