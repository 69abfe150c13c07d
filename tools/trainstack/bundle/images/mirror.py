"""`--registry`: moves upstream charts through their values, and our manifests where they name an image."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trainstack.bundle.images.references import Mirror, parse_reference
from trainstack.bundle.images.sites import image_sites
from trainstack.bundle.manifests import is_jinja
from trainstack.bundle.model import Bundle, Objects
from trainstack.documents import FieldPath, Location, dig, format_path, leaves, scalars_in
from trainstack.documents.assignments import assign, parse_path
from trainstack.helm.templates import is_masked
from trainstack.helm.templates.mask import masked_objects
from trainstack.recipe.entry import Entry
from trainstack.recipe.model import Component, Recipe
from trainstack.recipe.values import Setting, Source

_FLAG = "--registry"
_LOCATION_KEY = re.compile(r"(image|repository|registry)$", re.IGNORECASE)


def mirror_of(recipe: Recipe) -> Mirror:
    return Mirror.parse(recipe.options.registry or "", recipe.place_of("registry"))


def mirror_charts(recipe: Recipe, mirror: Mirror) -> Recipe:
    """Sets the values that each component's `images` list names in the catalog."""
    components: list[Component] = []
    unmoved: list[str] = []
    for component in recipe.components:
        if component.source and component in recipe.installed:
            entry = recipe.catalog.registry.get(component.name)
            listed = entry.get("images") if entry else None
            component = _with_values(component, _moved_values(component, listed or [], mirror), recipe)
            unmoved += [f"{component.name}: {each}" for each in _left_in_chart(component, listed, mirror)]
        components.append(component)
    return replace(
        recipe, components=tuple(components), notices=(*recipe.notices, *_notices(unmoved, mirror))
    )


def as_bundled(recipe: Recipe) -> Recipe:
    """The recipe with each image where its bundle will have it, for `explain` and `query`.

    The bundle moves the images of our own components in their objects. Here they move in their values.
    """
    mirror = mirror_of(recipe)
    moved = mirror_charts(recipe, mirror)
    components = (
        _with_values(each, _moved(dict(each.values), mirror), recipe) if _is_rewritten(each, moved) else each
        for each in moved.components
    )
    return replace(moved, components=tuple(components))


def _is_rewritten(component: Component, recipe: Recipe) -> bool:
    """Whether the images in a component's values reach objects that `mirror_manifests` rewrites."""
    is_own = not component.source and component in recipe.installed
    return is_own and any(is_jinja(each.file) for each in (*component.pre_manifests, *component.manifests))


def _moved_values(component: Component, listed: list[dict[str, str]], mirror: Mirror) -> dict[str, Any]:
    values = dict(component.values)
    for item in (each for each in listed if "path" in each):
        path = _path(item["path"], component)
        held = dig(values, *path) or item.get("default")
        if held and isinstance(held, str) and not mirror.holds(held):
            values = assign(values, path, mirror.prefix(held))
    return values


def _with_values(component: Component, values: dict[str, Any], recipe: Recipe) -> Component:
    """The component with these values, and with the flag as the origin of each that changed."""
    moved: dict[str, Any] = {}
    for path, value in leaves(values):
        if value != dig(component.values, *path):
            moved = assign(moved, path, value)
    entry = Entry(moved, lambda path: recipe.place_of("registry") or Location(_FLAG), _FLAG)
    return replace(
        component, values=values, settings=(*component.settings, Setting(_FLAG, entry, Source.PLACED))
    )


def _left_in_chart(
    component: Component, listed: list[dict[str, str]] | None, mirror: Mirror
) -> Iterator[str]:
    if listed is None:
        yield f"the images of the chart {component.chart}, as the catalog has no `images` list for it"
        return
    for item in listed:
        if "unmoved" in item and (
            "when" not in item or dig(component.values, *_path(item["when"], component))
        ):
            yield item["unmoved"]
    for path, text in _texts(component.values):
        if _LOCATION_KEY.search(str(path[-1])) and not mirror.holds(text) and _is_located(text):
            yield f"{text}, the value of {format_path(path)}"


def _is_located(text: str) -> bool:
    """Whether a value says where an image comes from, as against its bare name."""
    whole, start = parse_reference(text), parse_reference(f"{text}/name")
    return bool((whole and whole.suffix) or (start and start.host))


def _path(text: str, component: Component) -> FieldPath:
    return parse_path(text, Location(f"the registry entry of {component.name}"))


def _texts(value: Any) -> Iterator[tuple[FieldPath, str]]:
    return ((path, text) for path, text in scalars_in(value) if isinstance(text, str))


def mirror_manifests(bundle: Bundle, mirror: Mirror) -> Bundle:
    """Rewrites the examples and the static templates. What only Helm can render is named instead."""
    moved = bundle.edited(lambda data: _moved(data, mirror))
    held = dict(moved.all_manifests())
    left = [(file, _left_in_template(text, mirror)) for file, text in held.items() if isinstance(text, str)]
    left += [
        (file, _left_in_objects(each, mirror)) for file, each in held.items() if not isinstance(each, str)
    ]
    return moved.with_notices(
        *_notices([f"{file}: {each}" for file, images in left for each in images], mirror)
    )


def _moved(data: dict[str, Any], mirror: Mirror) -> dict[str, Any]:
    sites = [each for each in image_sites(data) if each.form != "indirect"]
    for site in sites:
        text = dig(data, *site.path)
        whole = text.removesuffix(site.image) + mirror.image(site.image)
        data = assign(data, site.path, mirror.prefix(text) if site.form == "prefix" else whole)
    # A variable that repeats one of the object's images follows it, whatever it is called.
    images = {each.image for each in sites if ":" in each.image}
    for path, text in _texts(data):
        if text in images and "env" in path:
            data = assign(data, path, mirror.image(text))
    return data


def _left_in_objects(objects: Objects, mirror: Mirror) -> Iterator[str]:
    images = (site.image for each in objects for site in image_sites(each.data))
    return (each for each in images if not mirror.holds(each))


def _left_in_template(source: str, mirror: Mirror) -> Iterator[str]:
    objects, faults = masked_objects(source, "")
    images = [site.image for each in objects for site in image_sites(each.data)]
    yield from (each for each in images if not is_masked(each) and not mirror.holds(each))
    computed = [path for each in objects for path, text in _texts(each.data) if is_masked(text)]
    if any(_LOCATION_KEY.search(str(path[-1])) for path in computed) or (
        faults and "image" in source.lower()
    ):
        yield "the images that this Helm template computes"


def _notices(unmoved: list[str], mirror: Mirror) -> list[str]:
    return [f"Not moved to {mirror.address}: {each}." for each in dict.fromkeys(unmoved)]
