"""Upstream charts install on real clusters, so any violation in them is a false error."""

from support.commands import run
from trainstack.documents import parse
from trainstack.kube.schemas import SchemaSet

EXTRA_VALUES = {"cert-manager": "crds.enabled=true", "dra-driver": "gpuResourcesEnabledOverride=true"}


def test_rendered_charts_have_no_violation(upstream_charts, helm4):
    checked, found = 0, []
    for chart in sorted(file.parent for file in upstream_charts.glob("*/Chart.yaml")):
        flags = [f"--set={value}" for name, value in EXTRA_VALUES.items() if chart.name.startswith(name)]
        flags += ["--include-crds", "--kube-version=1.34.0", "--api-versions=resource.k8s.io/v1"]
        text = run(helm4, "template", "release", chart, "--namespace=system", *flags).ok().out
        objects = [document.data for document in parse(text, chart.name) if document.data]
        schemas = SchemaSet(crds=[each for each in objects if each["kind"] == "CustomResourceDefinition"])
        checked += len(objects)
        found += [
            (chart.name, each["kind"], violation)
            for each in objects
            for violation in schemas.check(each).violations
        ]
    assert found == []
    assert checked
