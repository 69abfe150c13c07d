"""What Kueue's webhook refuses in the quotas of a ClusterQueue or a Cohort that has passed its schema."""

from collections.abc import Iterator

from trainstack.documents import FieldPath
from trainstack.kube.manifest import Object
from trainstack.kube.quantity import Quantity, try_parse

_LIMITS = ("borrowingLimit", "lendingLimit")


def quota_refusals(data: Object) -> Iterator[tuple[FieldPath, str]]:
    """Each field at fault, and the message."""
    spec = data.get("spec", {})
    resources: set[str] = set()
    flavors: set[str] = set()
    for index, group in enumerate(spec.get("resourceGroups", ())):
        path = ("spec", "resourceGroups", index)
        for at, name in enumerate(group["coveredResources"]):
            if name in resources:
                yield (*path, "coveredResources", at), f"{name} is covered twice. Keep it in one group."
            resources.add(name)
        for at, flavor in enumerate(group["flavors"]):
            if (name := flavor["name"]) in flavors:
                yield (*path, "flavors", at, "name"), f"The flavor '{name}' is in two groups. Join them."
            flavors.add(name)
            pairs = zip(flavor["resources"], group["coveredResources"], strict=False)
            for position, pair in enumerate(pairs):
                for field, message in _quota(data, *pair):
                    yield (*path, "flavors", at, "resources", position, field), message


def _quota(owner: Object, quota: Object, covered: str) -> Iterator[tuple[str, str]]:
    is_queue = owner["kind"] == "ClusterQueue"
    parent = "cohortName" if is_queue else "parentName"
    if quota["name"] != covered:
        yield "name", f"coveredResources has {covered} in this position. List them in the same order."
    amounts = {key: try_parse(quota[key]) or Quantity() for key in ("nominalQuota", *_LIMITS) if key in quota}
    for field, amount in amounts.items():
        if amount < Quantity():
            yield field, f"{field} can't be negative."
        elif field in _LIMITS and parent not in owner["spec"]:
            yield field, f"{field} needs a cohort. Set {parent}, or remove the limit."
        elif field == "lendingLimit" and is_queue and amount > amounts["nominalQuota"]:
            yield field, "A queue can't lend more than its nominalQuota. Lower the limit."
