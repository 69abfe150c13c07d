"""The ways in which a bundle is installed: one module each, with a function `deploy`."""

from importlib import import_module
from typing import Protocol, cast

from trainstack.bundle.model import Bundle
from trainstack.documents import TrainstackError, did_you_mean

DEPLOYERS = ("helm", "chart", "argocd", "fluxcd")


class Deployer(Protocol):
    def deploy(self, bundle: Bundle) -> Bundle:
        """The planned bundle, with the files that install it. They follow from its index and its files."""


def deployer(name: str) -> Deployer:
    if name not in DEPLOYERS:
        raise TrainstackError(
            f"unknown deployer '{name}'", remedy=did_you_mean(name, DEPLOYERS, listing="Deployers")
        )
    return cast(Deployer, import_module(f"{__name__}.{name}"))
