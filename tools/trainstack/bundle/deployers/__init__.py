"""The ways in which a bundle is installed.

A deployer is a row in `bundlefile.deployers.DEPLOYERS`, and a module of its name here that defines `STEPS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from trainstack.bundle.lock import Lock, stay_vendored
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import Deployer
from trainstack.recipe.model import Options


@dataclass(frozen=True)
class Steps:
    """What a deployer does to a planned bundle."""

    deploy: Callable[[Bundle], Bundle]
    """Adds the files that install it, from its index and its files alone: `vendor` runs this again."""
    arrange: Callable[[Bundle, Options, Lock], Bundle] = lambda bundle, options, lock: stay_vendored(
        bundle, lock
    )
    """Runs first, and settles the releases and their charts. The lock is the replaced folder's."""


def steps_of(deployer: Deployer) -> Steps:
    """Found by name, so that a run loads one deployer, and a new one needs no second table."""
    steps: Steps = import_module(f"{__name__}.{deployer.name}").STEPS
    return steps
