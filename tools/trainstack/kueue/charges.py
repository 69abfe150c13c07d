"""What Kueue takes a job's pods to need."""

from trainstack.kube.manifest import Object
from trainstack.trainer.join import Joined, join
from trainstack.trainer.versions import named

SIZES_AS = named("2.2")
"""Kueue 0.19 works out a TrainJob's pods with the code of this Trainer, whichever the cluster runs."""


def pods_as_sized(joined: Joined) -> dict[str, Object]:
    """The pod spec that Kueue charges for, by replicated job. Empty if it sees the pods as they are."""
    if joined.job.resources is None or joined.version == SIZES_AS:
        return {}
    return {each.name: each.pod for each in join(joined.job, joined.runtime, SIZES_AS).pod_sets}
