"""The ML policies: one row each. `basic` has the shortest examples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from trainstack.kube.violations import Violation
from trainstack.trainer.constants import PLAIN
from trainstack.trainer.join import Joined, Launch
from trainstack.trainer.policies import basic, flux, mpi, torch


@dataclass(frozen=True)
class Policy:
    """What Trainer does with a job on a runtime that has this policy."""

    apply: Callable[[Joined], Launch]
    """Changes a working copy's pods, adds the ConfigMaps and Secrets that they need, and reports settings
    that can't take effect. Raises `RenderError` for a job that it can't serve."""
    refusals: Callable[[Joined], Iterable[Violation]] = lambda joined: ()
    """Why the webhook refuses the job. It is given the join, not yet completed."""


POLICIES = {
    PLAIN: Policy(basic.plain),
    "jax": Policy(basic.jax),
    "xgboost": Policy(basic.xgboost, basic.xgboost_refusals),
    "torch": Policy(torch.apply, torch.refusals),
    "mpi": Policy(mpi.apply, mpi.refusals),
    "flux": Policy(flux.apply, flux.refusals),
}
"""By the policy's key in `mlPolicy`."""
