"""The code of the rules. `checks` says how to write one, and `pages/` has their texts."""

from types import ModuleType

from trainstack.lint.rules import admission, controllers, devices, kueue, schema, skipped, values, yaml
from trainstack.lint.rules.hook import fate, order, spelling
from trainstack.lint.rules.job import (
    addresses,
    amounts,
    flux,
    flux_launch,
    initializers,
    job_set,
    machine,
    mpi,
    placement,
    pod_fields,
    pods,
    queues,
    quotas,
    references,
    resources,
    runtimes,
    settings,
    waiting,
    world_size,
)
from trainstack.lint.rules.release import nulls, single, system

FAMILIES: dict[str, tuple[ModuleType, ...]] = {
    "yaml": (yaml,),
    "schema": (schema, controllers),
    "admission": (admission, controllers, kueue, devices, skipped),
    "hook": (spelling, fate, order),
    "release": (single, system, nulls),
    "job": (
        *(settings, pods, machine, pod_fields, job_set, controllers, resources, runtimes),
        *(mpi, flux, flux_launch, world_size, addresses, waiting, initializers, placement),
        *(amounts, queues, quotas, references, skipped),
    ),
    "values": (values,),
}
"""The modules whose checks run while any rule of the family is on."""
