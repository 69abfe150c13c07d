"""The schemas that we write for Kueue, field by field against the CRDs in its chart."""

import subprocess

import pytest

from support.crds import differences
from trainstack.documents import parse
from trainstack.kube.openapi.node import Types
from trainstack.kueue.constants import API, GROUP, OLDER_API
from trainstack.kueue.schemas import kinds


@pytest.fixture(scope="module")
def crds(upstream_chart, program):
    command = (program("helm"), "template", "kueue", upstream_chart("kueue", "0.19.*"))
    text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    objects = (document.data for document in parse(text, "kueue"))
    return {x["spec"]["names"]["kind"]: x["spec"] for x in objects if x["kind"] == "CustomResourceDefinition"}


@pytest.mark.parametrize("api", [API, OLDER_API])
@pytest.mark.parametrize("kind", kinds()[API])
def test_a_kind_equals_the_upstream_crd(crds, kind, api):
    ours, served = kinds()[api][kind], {f"{GROUP}/{each['name']}": each for each in crds[kind]["versions"]}
    assert all(kind in kinds()[version] for version in served)
    assert ours.namespaced == (crds[kind]["scope"] == "Namespaced")
    assert ours.has_status == ("status" in served[api].get("subresources", {}))
    theirs = Types().node(served[api]["schema"]["openAPIV3Schema"])
    # The server drops a new object's status, so ours takes any.
    assert [each for each in differences(ours.node, theirs) if each[0] != "status"] == []
