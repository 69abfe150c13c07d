"""`--pull-secret` in the bundle's own objects: every pod spec gets the Secrets, whoever wrote it."""

from collections.abc import Iterator, Sequence
from typing import Any

from trainstack.bundle.images.sites import image_sites
from trainstack.bundle.model import Bundle
from trainstack.kube.manifest import Object
from trainstack.recipe.model import Recipe
from trainstack.recipe.pull_secrets import FLAG, not_reached, with_secret

_FIELD = "imagePullSecrets"
# A TrainJob's pods come from its runtime, and a ConfigMap starts none.
_STARTS_NO_PODS = ("TrainJob", "ConfigMap")


def add_pull_secrets(bundle: Bundle, recipe: Recipe) -> Bundle:
    """What names an image and can't be given the Secrets is named in a notice."""
    secrets = recipe.options.pull_secrets
    bundle = bundle.edited(lambda data: _with_secrets(data, secrets))
    held = dict(bundle.all_manifests())
    given_values = {each.name for each in recipe.components if FLAG in (by.layer for by in each.settings)}
    takers = tuple(f"{each.path}/" for each in bundle.index.releases if each.component in given_values)
    templates = {file: text.lower() for file, text in held.items() if isinstance(text, str)}
    missed = [
        f"{file}: the pods of this Helm template"
        for file, text in templates.items()
        if "image" in text and not (file.startswith(takers) and "pullsecret" in text)
    ]
    missed += [
        f"{file}: the pods that its {each.data.get('kind')} starts"
        for file, objects in held.items()
        if not isinstance(objects, str)
        for each in objects
        if _lacks(each.data, secrets)
    ]
    return bundle.with_notices(*map(not_reached, missed))


def _with_secrets(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_with_secrets(item, secrets) for item in value]
    if not isinstance(value, dict) or value.get("kind") in _STARTS_NO_PODS:
        return value
    if not _is_pod_spec(value):
        return {key: _with_secrets(child, secrets) for key, child in value.items()}
    held = value.get(_FIELD)
    for name in secrets:
        held = with_secret(held, name, as_object=True)
    return {**value, _FIELD: held}


def _is_pod_spec(fields: Object) -> bool:
    """A runtime's containers may leave their image to the job, so a name is all that they must have."""
    containers = fields.get("containers")
    return (
        bool(containers)
        and isinstance(containers, list)
        and all(isinstance(each, dict) and "name" in each for each in containers)
    )


def _lacks(data: Object, secrets: Sequence[str]) -> bool:
    """Whether an object names an image, and not every Secret."""
    if data.get("kind") in _STARTS_NO_PODS or not image_sites(data):
        return False
    named = str(list(_pull_secret_fields(data)))
    return any(repr(name) not in named for name in secrets)


def _pull_secret_fields(value: Any) -> Iterator[Any]:
    """Inside lists too, where a runtime has its pods."""
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in pairs:
        if "pullsecret" in str(key).lower():
            yield child
        else:
            yield from _pull_secret_fields(child)
