"""The code of the rules. `checks` says how to write one, and `pages/` has their texts."""

from types import ModuleType

from trainstack.lint.rules import (
    admission,
    devices,
    hook_life,
    hook_spelling,
    reading,
    release,
    schema,
    values,
    yaml,
)
from trainstack.lint.rules.job import (
    addresses,
    flux,
    flux_launch,
    initializers,
    job_set,
    machine,
    mpi,
    placement,
    pods,
    queues,
    references,
    resources,
    runtimes,
    settings,
    waiting,
    world_size,
)

FAMILIES: dict[str, tuple[ModuleType, ...]] = {
    "yaml": (yaml,),
    "schema": (schema,),
    "admission": (admission, devices, reading),
    "hook": (hook_spelling, hook_life),
    "release": (release,),
    "job": (
        *(settings, pods, machine, job_set, resources, runtimes),
        *(mpi, flux, flux_launch, world_size, addresses, waiting, initializers, placement),
        *(queues, references, reading),
    ),
    "values": (values,),
}
"""The modules whose checks run while any rule of the family is on."""
