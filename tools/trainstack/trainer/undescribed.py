"""Where a version is known to have changed, but not how. Lint lists these as unchecked.

Each function goes once the version has been run, and its behaviour can be modelled.
"""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.trainer.constants import ANCESTOR_CONTAINERS, ANCESTOR_LABEL
from trainstack.trainer.join import Joined, takes_job_resources
from trainstack.trainer.model import Runtime
from trainstack.trainer.patches import job_patches
from trainstack.trainer.pods import find
from trainstack.trainer.versions import Behaviour, TrainerVersion


def in_runtime(runtime: Runtime, version: TrainerVersion) -> Iterator[str]:
    for job in runtime.jobs if version.has(Behaviour.REPLICATES_JOBS) else ():
        ancestor = dig(job, "template", "metadata", "labels", ANCESTOR_LABEL)
        if ancestor in ANCESTOR_CONTAINERS and job["replicas"] > 1:
            yield (
                f"whether Trainer {version} allows the replicas of '{job['name']}' in the runtime "
                f"'{runtime.name}', and which variables it then sets"
            )


def in_job(joined: Joined) -> Iterator[str]:
    version = joined.version
    if version.has(Behaviour.SUPPORTS_RESOURCE_CLAIMS) and _has_claims(joined):
        yield f"whether Trainer {version} keeps a container's resource claims beside resourcesPerNode"
    for patch in job_patches(joined.job) if version.has(Behaviour.CHECKS_PATCHED_POD_FIELDS) else ():
        pod_set = joined.named(patch.name)
        there = {each["name"] for each in pod_set.pod.get("volumes", ())} if pod_set else set()
        there |= joined.runtime.claimed_volumes
        for name in (mount["name"] for _, mount in patch.mounts()):
            if name in there and not find(patch.pod.get("volumes", ()), name):
                yield f"whether Trainer {version} lets a patch mount '{name}', a volume that it doesn't add"


def _has_claims(joined: Joined) -> bool:
    if joined.job.resources is None:
        return False
    originals = (each.original() for each in joined.pod_sets if takes_job_resources(joined, each))
    return "claims" in joined.job.resources or any(dig(each, "resources", "claims") for each in originals)
