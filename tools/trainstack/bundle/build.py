"""From a recipe to the finished files of a bundle: plan its objects, transform, check, deploy, seal."""

from dataclasses import replace
from pathlib import Path

from trainstack.bundle.check import check_objects
from trainstack.bundle.checksums import GIT_ATTRIBUTES, with_checksums
from trainstack.bundle.deployers import steps_of, with_options
from trainstack.bundle.kueue_check import check_kueue
from trainstack.bundle.lock import Lock, earlier_lock
from trainstack.bundle.model import Bundle
from trainstack.bundle.plan import plan
from trainstack.bundle.replacing import with_replacing
from trainstack.bundlefile.index import INDEX_FILE
from trainstack.documents import TrainstackError
from trainstack.documents.secrets import scrub, secrets_in
from trainstack.lint.model import Finding, RefusedError, describe_finding
from trainstack.recipe.model import Recipe


def build(recipe: Recipe, replaces: Path | None = None, *, relock: bool = False) -> Bundle:
    """The whole bundle, in memory. Warnings are among its remarks, and errors are raised.

    It keeps the vendored charts of the folder that it `replaces`. With `relock`, a single chart takes
    Trainer's from --charts even if that folder locked another.
    """
    recipe, bundle = _objects(recipe)
    results: list[Finding | str] = [*check_objects(bundle, recipe)]
    results += (f"Not checked: {x}." if isinstance(x, str) else x for x in check_kueue(bundle, recipe))
    if charts := recipe.options.charts:
        from trainstack.bundle.chart_values import check_values

        results += check_values(recipe, charts)
    if errors := [each for each in results if isinstance(each, Finding) and each.severity == "error"]:
        raise RefusedError("the bundle would not install as meant, so nothing was written", errors)
    bundle = bundle.with_remarks(*(x if isinstance(x, str) else describe_finding(x) for x in results))
    steps, lock = steps_of(bundle.index.traits), replace(earlier_lock(replaces), forced=relock)
    return seal(steps.deploy(with_replacing(steps.arrange(bundle, recipe.options, lock))))


def outline(recipe: Recipe) -> Bundle:
    """The releases and their objects as `build` lays them out: unchecked, with nothing to install them."""
    recipe, bundle = _objects(recipe)
    return steps_of(bundle.index.traits).arrange(bundle, recipe.options, Lock())


def findings_on(recipe: Recipe) -> list[Finding | str]:
    """What `build` would say of the recipe with no chart at hand. A text names what is unchecked."""
    bundle = _objects(recipe)[1]
    return [*check_objects(bundle, recipe), *check_kueue(bundle, recipe)]


def seal(bundle: Bundle) -> Bundle:
    """The bundle as text, with its index and its checksums among its files."""
    bundle = bundle.with_data({INDEX_FILE: bundle.index.as_data()})
    files = GIT_ATTRIBUTES | {x: bundle.content(x) for x in (*bundle.files, *bundle.data, *bundle.objects)}
    return Bundle(bundle.index, with_checksums(files), remarks=bundle.remarks)


def _objects(recipe: Recipe) -> tuple[Recipe, Bundle]:
    """The recipe's objects, transformed. A mirror changes the recipe's values, so that is returned too."""
    try:
        if recipe.options.registry is None and not recipe.options.pull_secrets:
            return recipe, with_options(plan(recipe), recipe)
        from trainstack.bundle.images import registry  # Most runs have no private registry.

        moved = registry.mirror_charts(recipe)
        bundle = registry.add_pull_secrets(registry.mirror_manifests(plan(moved), moved), moved)
        return moved, with_options(bundle, moved)
    except TrainstackError as error:
        # A template's error may quote any value.
        secrets = [text for each in recipe.components for text in secrets_in(each.values)]
        error.cause = scrub(error.cause, secrets)
        error.args = (error.cause,)
        raise error from None
