"""Fits a recipe to its machine's GPUs: their driver, their vendor's components, and their taint.

The built-in overlays bring NVIDIA's components. A machine with other GPUs says so in its values:

    machine: {gpuResource: amd.com/gpu, gpuDriver: amd-gpu-operator}
"""

from collections.abc import Mapping

from trainstack.bundlefile.machine import DEFAULT_GPU_RESOURCE, Machine
from trainstack.bundlefile.roles import Role
from trainstack.documents import did_you_mean, dig
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Mention
from trainstack.recipe.values import SetBy

_LAYER = "machine"


def fit_to_gpus(drafts: Mapping[str, Draft]) -> list[str]:
    """Switch off the components that don't suit the machine. Returns notices."""
    runtimes = _runtimes(drafts)
    if runtimes is None:
        return []
    machine = Machine.of(runtimes.values)
    if machine.gpu_driver:
        _choose_driver(drafts, machine, runtimes.origin("machine", "gpuDriver"))
    if machine.gpu_resource == DEFAULT_GPU_RESOURCE:
        return []
    by = runtimes.origin("machine", "gpuResource")
    had_driver = _has_driver(drafts)
    for draft in drafts.values():
        if _suits(draft, machine):
            _tolerate_gpu_taint(draft, machine.gpu_resource, by)
        else:
            draft.set_value(_LAYER, ("enabled",), False, by, SetBy.PLACED)
    if had_driver and not _has_driver(drafts):
        return [
            f"The bundle installs no driver for {machine.gpu_resource}, so the cluster must have one."
            f" To install one, name its component in {runtimes.name}:machine.gpuDriver."
        ]
    return []


def assumed_vendor(drafts: Mapping[str, Draft], catalog: Catalog, accelerator: str | None) -> list[str]:
    """A remark if a team's own accelerator doesn't say whose it is."""
    runtimes = _runtimes(drafts)
    built_in = (each.criteria.get("accelerator") for each in catalog.overlays.values() if not each.level)
    if not (runtimes and accelerator and dig(runtimes.values, "machine", "gpuResource")):
        return []
    if accelerator in built_in or runtimes.setter("machine", "gpuResource").source is not SetBy.DEFAULTS:
        return []
    return [
        f"The accelerator '{accelerator}' is taken to be NVIDIA's, as no layer sets"
        f" {runtimes.name}:machine.gpuResource. Set it, and for another vendor machine.gpuDriver too."
    ]


def _runtimes(drafts: Mapping[str, Draft]) -> Draft | None:
    return next((each for each in drafts.values() if each.role is Role.RUNTIMES and each.enabled), None)


def _choose_driver(drafts: Mapping[str, Draft], machine: Machine, by: Mention) -> None:
    driver = drafts.get(machine.gpu_driver)
    if driver is None:
        remedy = f"{did_you_mean(machine.gpu_driver, drafts)} Add it to the overlay's componentRefs.".strip()
        raise by.error(f"the GPU driver '{machine.gpu_driver}' is not a component of this recipe", remedy)
    if not _suits(driver, machine):
        cause = f"'{driver.name}' drives GPUs of {driver.entry.text('gpuVendor')}, not {machine.gpu_resource}"
        raise by.error(cause, "Correct machine.gpuDriver or machine.gpuResource.")
    for other in drafts.values():
        if other.role is Role.GPU_DRIVER and other is not driver:
            other.set_value(_LAYER, ("enabled",), False, by, SetBy.PLACED)
    driver.add_fields(_LAYER, by.entry.holding({"role": Role.GPU_DRIVER.value}))


def _suits(draft: Draft, machine: Machine) -> bool:
    return draft.entry.text("gpuVendor") in ("", machine.gpu_vendor)


def _has_driver(drafts: Mapping[str, Draft]) -> bool:
    return any(draft.role is Role.GPU_DRIVER and draft.enabled for draft in drafts.values())


def _tolerate_gpu_taint(draft: Draft, resource: str, by: Mention) -> None:
    """GPU nodes are tainted with the name of their resource. A list that a layer has set stays as it is."""
    for text in dig(draft.entry.data, "nodeScheduling", "accelerated", "tolerationPaths", default=()):
        path = draft.path_of(text)
        held = dig(draft.values, *path)
        if isinstance(held, list) and draft.setter(*path).source is SetBy.DEFAULTS:
            new = [
                old | {"key": resource} if dig(old, "key") == DEFAULT_GPU_RESOURCE else old for old in held
            ]
            draft.set_value(_LAYER, path, new, by, SetBy.PLACED)
