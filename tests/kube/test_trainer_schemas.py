"""The schemas that we write for Trainer and JobSet, field by field against the upstream CRDs."""

import re

import pytest

from trainstack.documents import format_path, read_file
from trainstack.kube.builtin import trainer
from trainstack.kube.openapi.node import Types

KEYWORDS = (
    *("type", "format", "default", "enum", "pattern", "nullable", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("x-kubernetes-int-or-string", "x-kubernetes-list-map-keys", "x-kubernetes-preserve-unknown-fields"),
)
STRUCTURE = ("properties", "items", "additionalProperties", "required", "x-kubernetes-list-type")
WITHOUT_EFFECT = ("description", "x-kubernetes-map-type")
# Where we have one condition more (1) or fewer (-1) than upstream has rules.
RULE_DIFFERENCES = {
    ("2.4", "spec.trainer.numNodes"): 1,
    ("2.4", "spec.template.spec.scheduling.replicatedJobs[0].job.schedulingPolicy"): -1,
}


def facts(node):
    found = {key: node.schema[key] for key in KEYWORDS if key in node.schema}
    return {**found, "required": sorted(node.required), "list": node.list_type, "map": bool(node.values)}


def differences(ours, theirs, version, path=()):
    """Every field is compared, and a keyword that this test doesn't know is a difference too."""
    where = format_path(path)
    known = {*KEYWORDS, *STRUCTURE, *WITHOUT_EFFECT, "x-kubernetes-validations"}
    if unknown := theirs.schema.keys() - known - ({"anyOf"} if theirs.int_or_string else set()):
        yield where, "unknown keywords", unknown
    if facts(ours) != facts(theirs):
        yield where, facts(ours), facts(theirs)
    on_creation = [rule for rule in theirs.cel_rules if not re.search(r"\boldSelf\b", rule["rule"])]
    rules = len(on_creation) + RULE_DIFFERENCES.get((version, where), 0)
    if len(ours.conditions) != rules and path[:1] != ("status",):
        yield where, ours.conditions, on_creation
    their_fields = theirs.fields.keys() - (set() if path else {"apiVersion", "kind", "metadata"})
    if odd := ours.fields.keys() ^ their_fields:
        yield where, "fields on one side only", odd
    for name in ours.fields.keys() & their_fields:
        yield from differences(ours.fields[name], theirs.fields[name], version, (*path, name))
    if theirs.type == "array":
        yield from differences(ours.items, theirs.items, version, (*path, 0))
    if ours.values and theirs.values:
        yield from differences(ours.values, theirs.values, version, (*path, "*"))


def compare(file, version):
    spec = read_file(file)[0].data["spec"]
    (served,) = spec["versions"]
    ours = trainer.kinds(version)[f"{spec['group']}/{served['name']}"][spec["names"]["kind"]]
    assert ours.namespaced == (spec["scope"] == "Namespaced")
    assert ours.has_status == ("status" in served.get("subresources", {}))
    return list(differences(ours.node, Types().node(served["schema"]["openAPIV3Schema"]), version))


@pytest.mark.parametrize("plural", ["trainjobs", "trainingruntimes", "clustertrainingruntimes"])
@pytest.mark.parametrize("version", trainer.VERSIONS)
def test_trainer_kinds_equal_the_upstream_crds(trainer_crds, version, plural):
    file = trainer_crds(version) / f"trainer.kubeflow.org_{plural}.yaml"
    assert compare(file, version) == []


def test_jobset_equals_the_upstream_crd(upstream_crds):
    assert compare(upstream_crds / "jobset-v0.12.0" / "jobset.x-k8s.io_jobsets.yaml", "2.3") == []


def test_the_comparison_notices_another_release(upstream_crds):
    file = upstream_crds / "trainer-v2.2.1" / "trainer.kubeflow.org_trainjobs.yaml"
    assert {"spec.trainer.args[0]", "spec.initializer.model.storageUri"} < {
        each[0] for each in compare(file, "2.3")
    }
