"""`schema/`: what the API server refuses when an object is created."""

from collections.abc import Iterator, Mapping

from trainstack.kube import violations
from trainstack.kube.schemas import SchemaSet, Verdict, schema_set
from trainstack.lint.model import Fix, Manifest, Problem, Rule, Run, Unchecked

_BY_KIND = {kind: Rule(f"schema/{kind}", "error") for kind in violations.Problem}
RULES = tuple(_BY_KIND.values())


def schemas(run: Run) -> SchemaSet:
    """The built-in schemas and every CRD at hand. Call it as `run.shared(schemas)`."""
    version, crds = run.target.trainer_version, run.crds
    return SchemaSet(version, (crd.data for crd in crds)) if crds else schema_set(version)


def verdicts(run: Run) -> Mapping[Manifest, Verdict]:
    """The verdict on each object to check. Call it as `run.shared(verdicts)`."""
    known = run.shared(schemas)
    return {manifest: known.check(manifest.data) for manifest in run.objects}


def check(run: Run) -> Iterator[Problem | Unchecked]:
    for manifest, verdict in run.shared(verdicts).items():
        for violation in verdict.violations:
            fix = Fix() if violation.needs_quotes else None
            yield _BY_KIND[violation.kind].at(manifest, violation.path, violation.message, fix=fix)
        for reason in verdict.unchecked:
            yield Unchecked(manifest, reason)
