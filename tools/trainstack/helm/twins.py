"""Rendering charts that differ only in their namespace with one run of helm.

A bundle has a release of the Flux scripts for each namespace, and helm takes a tenth of a second over each.
Two charts are twins if they have the same files but for their name and their static templates, and if
their other templates can do nothing with the namespace but print it.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace

from trainstack.helm.archives import CHART_FILE
from trainstack.helm.chart import Chart
from trainstack.helm.constants import LONGEST_RELEASE
from trainstack.helm.render import TemplateArguments, TemplateOutput, render
from trainstack.helm.templates.gotemplate import STRING, Action, Block, Node, parse_template
from trainstack.helm.templates.mask import static_text
from trainstack.kube.names import dns_label

_STAND_IN = "trainstack-stand-in-namespace"
_PRINTS_NAMESPACE = re.compile(r"\.Release\.Namespace\s*\|\s*quote")
# Without a cluster, `lookup` finds nothing in any namespace.
_LOOKS_IN_NAMESPACE = re.compile(r'\blookup\s+""\s+""\s+\.Release\.Namespace\b')
_READS_MORE_THAN_VALUES = re.compile(r"(?<![\w)])\.(?!Values\b)|\$(?!\w)")


class Twins:
    """Renders charts as `render` does, and remembers what can serve for a twin."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._shared: dict[Hashable, TemplateOutput] = {}

    def render(self, chart: Chart, request: TemplateArguments) -> TemplateOutput:
        texts = {name: static_text(chart.text(name)) for name in chart.object_templates()}
        static = {name: text for name, text in texts.items() if text is not None}
        common = {name: data for name, data in chart.files.items() if name not in static}
        metadata = repr({**chart.metadata, "name": None})
        files = frozenset({**common, CHART_FILE: metadata}.items())
        key = files, replace(request, release="", namespace="")
        is_first = key not in self._seen
        self._seen.add(key)
        if is_first or not (_has_plain_names(chart, request) and _ignores_release(chart)):
            return render(chart, request)
        if key not in self._shared:
            self._shared[key] = render(Chart(common, chart.label), replace(request, namespace=_STAND_IN))
        if self._shared[key].error:
            return render(chart, request)  # So that the error is in this chart's own words.
        printed = [
            (source.partition("/")[2], text.replace(_STAND_IN, request.namespace))
            for source, text in self._shared[key].outputs
        ]
        return TemplateOutput([(f"{chart.name}/{name}", text) for name, text in (*printed, *static.items())])


def _has_plain_names(chart: Chart, request: TemplateArguments) -> bool:
    """Whether helm surely accepts them, and prints them as they are."""
    faults = map(dns_label, (chart.name, request.release, request.namespace))
    return len(request.release) <= LONGEST_RELEASE and not any(faults)


def _ignores_release(chart: Chart) -> bool:
    """Whether the templates read only values, beside printing the namespace and looking into it."""
    if chart.dependencies:
        return False
    for name in chart.names("templates"):
        for action in _actions(parse_template(chart.files[name].decode(errors="replace"))):
            code = _LOOKS_IN_NAMESPACE.sub("", re.sub(STRING, '""', action))
            if _READS_MORE_THAN_VALUES.search(code):
                return False
    return True


def _actions(nodes: list[Node]) -> Iterator[str]:
    """The code in a template, less the actions that only print the namespace."""
    for node in nodes:
        if isinstance(node, Action) and not _PRINTS_NAMESPACE.fullmatch(node.body):
            yield node.body
        for branch in node.branches if isinstance(node, Block) else ():
            yield branch.pipeline
            yield from _actions(branch.nodes)
