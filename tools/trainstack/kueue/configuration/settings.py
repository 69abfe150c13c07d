"""What Kueue's configuration says of which jobs it holds, and of what it charges them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from trainstack.documents import TrainstackError, dig, parse
from trainstack.kube.manifest import Manifest, Object, as_list, as_map, maps_in
from trainstack.kube.quantity import Quantity, try_parse
from trainstack.kueue.constants import CONFIG_GROUP, IGNORE_UNDECLARED
from trainstack.trainer.resources import Amounts, combine

_FILE = "controller_manager_config.yaml"
"""The key under which Kueue's ConfigMap has the configuration."""
_ONE = 10**9


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """One Configuration, which may be malformed."""

    data: Object

    @property
    def ignores_undeclared(self) -> bool:
        """Whether it admits a job that requests a resource for which the queue has no quota."""
        return bool(dig(self.data, "resources", "quotaCheckStrategy") == IGNORE_UNDECLARED)

    @property
    def namespace_selector(self) -> Object:
        return as_map(self.data.get("managedJobsNamespaceSelector"))

    def manages(self, job: Manifest) -> bool:
        """Whether the job's kind is among the integrations."""
        listed = as_map(self.data.get("integrations"))
        is_external = any(
            str(x).startswith(f"{job.kind}.") for x in as_list(listed.get("externalFrameworks"))
        )
        return is_external or f"{job.group}/{job.kind.lower()}" in as_list(listed.get("frameworks"))

    def charged(self, requests: Amounts) -> Amounts:
        """What it charges for a pod, once it has left some resources out and transformed others."""
        prefixes = tuple(map(str, as_list(dig(self.data, "resources", "excludeResourcePrefixes"))))
        given = {name: amount for name, amount in requests.items() if not name.startswith(prefixes)}
        kept, made = dict(given), Amounts()
        for rule in maps_in(dig(self.data, "resources", "transformations")):
            if (name := str(rule.get("input"))) not in given:
                continue
            amount = _product(given[name], given.get(str(rule.get("multiplyBy")), Quantity(_ONE)))
            factors = {
                key: try_parse(each) or Quantity() for key, each in as_map(rule.get("outputs")).items()
            }
            made = combine(made, {key: _product(amount, factor) for key, factor in factors.items()})
            if rule.get("strategy") == "Replace":
                kept.pop(name, None)
        return combine(kept, made)


def _product(amount: Quantity, factor: Quantity) -> Quantity:
    return Quantity(amount.nanos * factor.nanos // _ONE, amount.notation)


def configurations_in(manifest: Manifest) -> Iterator[Object]:
    """The object itself if it is Kueue's Configuration, or the one that it holds as a ConfigMap."""
    if manifest.group == CONFIG_GROUP:
        yield manifest.data
    elif manifest.kind == "ConfigMap":
        yield from configurations_of(dig(manifest.data, "data", _FILE))


def configurations_of(text: object) -> Iterator[Object]:
    """The Configuration in a text, if it has one. Other controllers have files of the same name."""
    if isinstance(text, str) and CONFIG_GROUP in text:
        with suppress(TrainstackError):
            found = (as_map(document.data) for document in parse(text, _FILE))
            yield from (each for each in found if str(each.get("apiVersion")).startswith(f"{CONFIG_GROUP}/"))
