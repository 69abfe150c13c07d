"""From a recipe to the finished files of a bundle: plan, transform, check, deploy, seal."""

from dataclasses import replace
from pathlib import Path

from trainstack.bundle.check import check_objects, check_values
from trainstack.bundle.checksums import CHECKSUMS_FILE, GIT_ATTRIBUTES, checksums
from trainstack.bundle.deployers import steps_of
from trainstack.bundle.deployers.options import with_options
from trainstack.bundle.lock import Lock, earlier_lock
from trainstack.bundle.model import Bundle
from trainstack.bundle.plan import plan
from trainstack.bundlefile.marker import INDEX_FILE
from trainstack.documents import TrainstackError, dump
from trainstack.documents.secrets import scrub, secrets_in
from trainstack.lint.model import Finding
from trainstack.lint.refusal import RefusedError, describe_finding
from trainstack.recipe.model import Recipe


def build(recipe: Recipe, replaces: Path | None = None, *, relock: bool = False) -> Bundle:
    """The whole bundle, in memory. Warnings are among its remarks, and errors are raised.

    It keeps the vendored charts of the folder that it `replaces`. With `relock`, a single chart takes
    Trainer's from --charts even if that folder locked another.
    """
    recipe, bundle = _planned(recipe)
    steps, lock = steps_of(bundle.index.traits), replace(earlier_lock(replaces), forced=relock)
    return seal(steps.deploy(steps.arrange(_checked(bundle, recipe), recipe.options, lock)))


def outline(recipe: Recipe) -> Bundle:
    """The releases and their objects as `build` lays them out: unchecked, with nothing to install them."""
    recipe, bundle = _planned(recipe)
    return steps_of(bundle.index.traits).arrange(bundle, recipe.options, Lock())


def findings_on(recipe: Recipe) -> list[Finding]:
    """What `build` would say of the recipe's own objects. It needs no chart."""
    return check_objects(_planned(recipe)[1], recipe)


def seal(bundle: Bundle) -> Bundle:
    """The bundle as text, with its index and its checksums among its files."""
    bundle = bundle.serialised()
    files = {**GIT_ATTRIBUTES, **bundle.files, INDEX_FILE: dump(bundle.index.as_data()).encode()}
    files.pop(CHECKSUMS_FILE, None)
    return replace(bundle, files={**files, CHECKSUMS_FILE: checksums(files)})


def _planned(recipe: Recipe) -> tuple[Recipe, Bundle]:
    try:
        return _transformed(recipe)
    except TrainstackError as error:
        # A template's error may quote any value.
        secrets = [text for each in recipe.components for text in secrets_in(each.values)]
        error.cause = scrub(error.cause, secrets)
        error.args = (error.cause,)
        raise error from None


def _transformed(recipe: Recipe) -> tuple[Recipe, Bundle]:
    """A mirror changes the recipe's values, so both are returned."""
    if recipe.options.registry is None and not recipe.options.pull_secrets:
        return recipe, with_options(plan(recipe), recipe)
    from trainstack.bundle.images import mirror, pull_secrets  # Most runs need neither.

    if recipe.options.registry is None:
        bundle = plan(recipe)
    else:
        registry = mirror.mirror_of(recipe)
        recipe = mirror.mirror_charts(recipe, registry)
        bundle = mirror.mirror_manifests(plan(recipe), registry)
    if recipe.options.pull_secrets:
        bundle = pull_secrets.add_pull_secrets(bundle, recipe)
    return recipe, with_options(bundle, recipe)


def _checked(bundle: Bundle, recipe: Recipe) -> Bundle:
    results = [*check_objects(bundle, recipe), *check_values(recipe)]
    if errors := [each for each in results if isinstance(each, Finding) and each.severity == "error"]:
        raise RefusedError("the bundle would not install as meant, so nothing was written", errors)
    return bundle.with_files({}, *(x if isinstance(x, str) else describe_finding(x) for x in results))
