"""The objects of a local chart that can be known without running helm."""

from trainstack.documents import parse
from trainstack.helm.chart import Chart
from trainstack.helm.constants import MANIFEST_SUFFIXES
from trainstack.helm.templates.mask import static_text
from trainstack.kube.manifest import Manifest, manifests_of


def static_objects(chart: Chart, namespace: str = "") -> list[Manifest]:
    """The objects of crds/, and of the templates that have no Go action but a literal `{{`.

    Others' subcharts are left out. `Manifest.namespace` is `namespace` where an object names none.
    """
    return [each for part in chart.own_parts() for each in _objects_in(part, namespace)]


def _objects_in(chart: Chart, namespace: str) -> list[Manifest]:
    crds = {name: chart.text(name) for name in crd_files(chart)}
    templates = {name: static_text(chart.text(name)) for name in chart.object_templates()}
    objects: list[Manifest] = []
    for name, text in (crds | templates).items():
        traits = {"default_namespace": namespace, "preinstalled": name in crds}
        for document in parse(text or "", chart.file(name)):
            objects += manifests_of(document, document.file, **traits)
    return objects


def dynamic_templates(chart: Chart) -> list[str]:
    """The templates that only helm can render."""
    return [name for name in chart.object_templates() if static_text(chart.text(name)) is None]


def crd_files(chart: Chart) -> list[str]:
    return [name for name in chart.names("crds") if name.lower().endswith(MANIFEST_SUFFIXES)]
