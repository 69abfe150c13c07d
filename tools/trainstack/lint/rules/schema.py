"""`schema/`: what the API server refuses when an object is created. `kube` holds the logic."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import Version
from trainstack.kube import hints
from trainstack.kube.builtin import kubernetes
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import SchemaRule, Violation, field_name
from trainstack.lint.model import Target, Unchecked
from trainstack.lint.rules.checks import Result, check, jobs, whole_run
from trainstack.lint.run import Run
from trainstack.workloads.kubeflow_fields import layout_of


@check(whole_run)
def verdicts(run: Run) -> Iterator[Result]:
    in_part = {each.manifest: each.unchecked for each in jobs(run) if each.unchecked}
    yield from (each for job in jobs(run) for each in job.faults if each.rule.startswith("schema/"))
    for manifest in run.objects:
        verdict = run.scope.verdict(manifest)
        layout = layout_of(manifest) if verdict.violations else None
        for violation in layout.explained(verdict.violations) if layout else verdict.violations:
            if violation.rule == SchemaRule.UNKNOWN_KIND and _is_served(manifest, run.target):
                reason = f"{manifest.kind} in {manifest.api_version} is not among the built-in schemas"
                yield Unchecked(manifest, f"{reason}, which are those of Kubernetes {kubernetes.version()}")
            else:
                yield _without_harmful_fix(violation, manifest, run).about(manifest)
        lead = f"{in_part[manifest]}: " if manifest in in_part and not verdict.has_schema else ""
        yield from (Unchecked(manifest, lead + reason) for reason in verdict.unchecked)


def _is_served(manifest: Manifest, target: Target) -> bool:
    """Whether the user's flags say that the cluster may have a kind that our schemas lack."""
    api_version, kind = manifest.api_version, manifest.kind
    if f"{api_version}/{kind}" in target.api_versions:
        return True
    is_named = api_version in target.api_versions
    if is_named and api_version not in kubernetes.kinds() and manifest.group in _built_in_groups():
        return True
    version, ours = Version.parse(target.kube_version), Version.parse(kubernetes.version())
    is_later = bool(version and ours and version.series > ours)
    return (is_named or is_later) and hints.may_be_newer(api_version, kind)


def _built_in_groups() -> set[str]:
    return {"extensions", *(api_version.rpartition("/")[0] for api_version in kubernetes.kinds())}


def _without_harmful_fix(violation: Violation, manifest: Manifest, run: Run) -> Violation:
    """In a Secret's `data`, `"12345678"` is accepted, and decodes to six bytes that nobody meant."""
    root = run.scope.schema_of(manifest) if violation.fix else None
    field = root.at(violation.path) if root else None
    if field is None or field.format != "byte":
        return violation
    advice = "Encode it, or in a Secret move it to 'stringData' and put it in quotes."
    return replace(violation, message=f"{field_name(violation.path)} must be base64 text. {advice}", fix=None)
