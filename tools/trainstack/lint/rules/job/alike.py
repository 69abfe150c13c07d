"""Which TrainJobs start alike, so that the checks of a command run once for a whole sweep."""

import re
from collections.abc import Hashable

from trainstack.trainer import collectives
from trainstack.trainer.agent import without_agents
from trainstack.workloads.model import Job
from trainstack.workloads.programs import is_submitted
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_SETTINGS = ("PET_", "OMPI_MCA_", "PRTE_MCA_", *collectives.PREFIXES)
"""A launcher or a library reads these, though no text names them."""
_REFERENCE = re.compile(r"\$[({]?(\w+)")


def by_command(job: Job) -> Hashable:
    """All of a TrainJob but its metadata, and the values of the variables that nothing reads."""
    if not isinstance(job, TrainerJob):
        return job
    known = job.scope.shared(_names_read)
    if job.settings not in known:
        containers = [without_agents(each.all_containers) for each in job.runtime.bare.pod_sets]
        known[job.settings] = set(_REFERENCE.findall(repr((containers, job.given.spec))))
    read, variables = known[job.settings], job.given.env
    if any("$" in (value := each.get("value", "$")) or "`" in value for each in variables):
        return job.settings, is_submitted(job), repr(variables)
    names = tuple(each["name"] for each in variables)
    values = (
        each["value"] for each in variables if each["name"] in read or each["name"].startswith(_SETTINGS)
    )
    return job.settings, is_submitted(job), names, tuple(values)


def _names_read(scope: Scope) -> dict[Hashable, set[str]]:
    """By `Job.settings`, the variables that some text refers to."""
    return {}
