"""Charts that differ only in their namespace share a run of helm, and give what helm gives each."""

import pytest

from trainstack.documents import parse
from trainstack.helm import twins
from trainstack.helm.chart import Chart
from trainstack.helm.render import TemplateArguments, render

NAMESPACES = ("a", "b", "123")
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n"


def chart_in(namespace, value):
    files = {
        "Chart.yaml": f"{{apiVersion: v2, name: c-{namespace}, version: 0.1.0}}",
        "values.yaml": "x: 1",
        "templates/static.yaml": f"{HEAD}  namespace: '{namespace}'\n",
        "templates/dynamic.yaml": f"{HEAD}data:\n  key: {value}\n",
    }
    return Chart({name: text.encode() for name, text in files.items()}, namespace)


def objects(rendering):
    return {source: parse(text, source)[0].data for source, text in rendering.outputs}, rendering.error


@pytest.mark.parametrize(
    ("value", "runs"),
    [
        ('{{ $s := lookup "v1" "Secret" .Release.Namespace "s" }}{{ .Release.Namespace | quote }}', 2),
        ("{{ .Release.Namespace | upper | quote }}", 3),
        ("{{ if eq $.Release.Name `r-b` }}b{{ else }}{{ .Values.x }}{{ end }}", 3),
        ('{{ (index . "Chart").Name }}', 3),
        ("{{ .Values.no.such }}", 4),
    ],
)
def test_twins_render_as_each_would_alone(helm, monkeypatch, value, runs):
    made = []
    monkeypatch.setattr(twins, "render", lambda *arguments: made.append(1) or render(*arguments))
    shared = twins.Twins()
    for namespace in NAMESPACES:
        chart, request = chart_in(namespace, value), TemplateArguments(f"r-{namespace}", namespace)
        rendering = shared.render(chart, request)
    assert objects(rendering) == objects(render(chart, request))
    assert len(made) == runs
