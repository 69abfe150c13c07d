"""From a recipe to the finished files of a bundle: plan, check, deploy, seal."""

from dataclasses import replace

from trainstack.bundle.check import check_objects, check_values
from trainstack.bundle.checksums import CHECKSUMS_FILE, checksums
from trainstack.bundle.deployers import deployer
from trainstack.bundle.model import Bundle
from trainstack.bundle.plan import plan
from trainstack.documents import TrainstackError, dump
from trainstack.helm.index import INDEX_FILE
from trainstack.lint.model import Finding
from trainstack.recipe.model import Recipe


class RefusedError(TrainstackError):
    """The bundle would hold something that Helm loses or the cluster refuses."""

    def __init__(self, findings: list[Finding]) -> None:
        lines = "".join(f"\n{describe_finding(each)}" for each in findings)
        super().__init__(f"the bundle would not install as meant, so nothing was written:{lines}")
        self.findings = findings


def build(recipe: Recipe) -> Bundle:
    """The whole bundle, in memory. Warnings are among its remarks, and errors are raised."""
    bundle = plan(recipe)
    results: list[Finding | str] = [*check_objects(bundle)]
    if recipe.options.charts:
        results += check_values(recipe, recipe.options.charts)
    if errors := [each for each in results if isinstance(each, Finding) and each.severity == "error"]:
        raise RefusedError(errors)
    remarks = [each if isinstance(each, str) else describe_finding(each) for each in results]
    bundle = replace(bundle, remarks=(*bundle.remarks, *remarks))
    return seal(deployer(recipe.options.deployer).deploy(bundle, recipe.options))


def seal(bundle: Bundle) -> Bundle:
    """The bundle with its index and its checksums among its files."""
    files = {**bundle.files, INDEX_FILE: dump(bundle.index.as_data()).encode()}
    files.pop(CHECKSUMS_FILE, None)
    return replace(bundle, files={**files, CHECKSUMS_FILE: checksums(files)})


def describe_finding(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    about = f"{finding.object}: " if finding.object else ""
    return f"{place}: {finding.severity} [{finding.rule}] {about}{finding.message}"
