"""The ways in which a bundle is installed: one module each, with a function `deploy`."""

from importlib import import_module
from typing import Protocol, cast

from trainstack.bundle.model import Bundle
from trainstack.recipe.model import Options


class Deployer(Protocol):
    def deploy(self, bundle: Bundle, options: Options) -> Bundle:
        """The planned bundle, with the files that install it."""


def deployer(name: str) -> Deployer:
    return cast(Deployer, import_module(f"{__name__}.{name}"))
