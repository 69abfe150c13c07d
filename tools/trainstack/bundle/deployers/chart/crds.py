"""Copies of Trainer's templated CRDs for the wrapper's crds/ folder.

Helm can't install an object in the same release as the template of its CRD. It installs crds/ first, though,
and a copy there that is stamped as the release's own is then adopted by Trainer's template. The copy must be
whole, as Helm 3 changes nothing in what it adopts.
"""

import re
from collections.abc import Iterator
from typing import Any

from trainstack.bundlefile.index import Release
from trainstack.documents import TrainstackError, dig, dump, merge, parse
from trainstack.helm.chart import Chart
from trainstack.helm.render import Request, render
from trainstack.helm.templates.mask import static_text
from trainstack.helm.values import enabled_scopes
from trainstack.kube.kinds import CRD, defined_kind
from trainstack.kube.manifest import manifests_of

_COMMENT = re.compile(r"\A\s*\{\{-? ?/\*.*?\*/ ?-?\}\}", re.DOTALL)
_SWITCHED = re.compile(r"\s*\{\{-? if \.Values\.crds\.enabled -?\}\}(.*)\{\{-? end -?\}\}\s*", re.DOTALL)


def early_crds(trainer: Chart, values: dict[str, Any], release: Release, kinds: set[str]) -> dict[str, bytes]:
    """By file name, the CRDs of these kinds."""
    stamp = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {
            "meta.helm.sh/release-name": release.name,
            "meta.helm.sh/release-namespace": release.namespace,
        },
    }
    return {
        f"crds/{crd.name}.yaml": dump(merge(crd.data, {"metadata": stamp})).encode()
        for text in _crd_outputs(trainer, values, release)
        for document in parse(text, trainer.label)
        for crd in manifests_of(document, trainer.label)
        if crd.kind == CRD and defined_kind(crd)[1] in kinds and "/" not in crd.name
    }


def _crd_outputs(trainer: Chart, values: dict[str, Any], release: Release) -> list[str]:
    """Trainer's CRD templates are plain files behind one switch, so helm is needed only for other charts."""
    plain = list(_plain_outputs(trainer, values))
    if None not in plain:
        return [text for text in plain if text]
    rendering = render(trainer, Request(release.name, release.namespace, values=(dump(values),)))
    if rendering.error:
        raise TrainstackError(f"Helm can't render Trainer's chart: {rendering.error}")
    return [text for _, text in rendering.outputs if CRD in text]


def _plain_outputs(trainer: Chart, values: dict[str, Any]) -> Iterator[str | None]:
    enabled = dig(enabled_scopes(trainer, values)[0].values, "crds", "enabled")
    for name in trainer.object_templates():
        if CRD in (source := _COMMENT.sub("", trainer.text(name))):
            switched = _SWITCHED.fullmatch(source)
            text = static_text(switched[1] if switched else source)
            yield "" if switched and text and not enabled else text
