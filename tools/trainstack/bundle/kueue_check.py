"""Checks the configuration that a bundle gives to Kueue, and points each finding at the line that set it."""

from collections.abc import Iterator

from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import deployer_named
from trainstack.documents import format_path
from trainstack.kube.manifest import Manifest
from trainstack.kueue.constants import KUEUE
from trainstack.lint import registry
from trainstack.lint.model import Finding
from trainstack.recipe.kueue_text import TEXT
from trainstack.recipe.model import Recipe


def check_kueue(bundle: Bundle, recipe: Recipe) -> Iterator[Finding | str]:
    """Findings, and what could not be checked. A single chart leaves Kueue out."""
    kueue = next((each for each in recipe.installed if each.chart == KUEUE), None)
    if kueue is None or deployer_named(recipe.options.deployer).wraps_trainer:
        return
    from trainstack.kueue.configuration.fit import Surroundings
    from trainstack.kueue.configuration.review import review  # Many bundles have no Kueue.

    releases = [each for each in bundle.index.releases if each.chart_name != KUEUE]
    objects = [
        Manifest(each.data, release.name, each.locate, release.namespace)
        for release in releases
        for held in (bundle.below(release.path, bundle.objects).values() if release.path else ())
        for each in held
    ]
    around = Surroundings(kueue.namespace, objects, [each.namespace for each in releases if not each.path])
    # `timeouts` rewrite the text, so its lines are those of the text as it was given.
    setting = kueue.setting_of(TEXT)
    found = review(kueue.values, kueue.version, around, setting and setting.value_at(TEXT))
    for each in found.violations:
        given = kueue.setting_of(each.path)
        where = given.entry.locate(each.anchor or each.path) if given else kueue.locate(each.path)
        severity = each.severity or registry.page(each.rule).severity
        line, column = where.line or 0, where.column or 0
        yield Finding(each.rule, severity, where.file, line, column, format_path(each.path), each.message)
    yield from found.unchecked
