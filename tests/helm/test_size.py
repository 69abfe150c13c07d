"""The shortcut by which a release is known to be small."""

import random

import pytest

from trainstack.helm.chart import Chart
from trainstack.helm.size import stored_bytes

NOISE = random.Random(0).randbytes(300_000)
TEXTS = {"random": NOISE.hex(), "repeated": "kind: ConfigMap\n" * 40_000, "none": ""}


@pytest.mark.parametrize("file", [NOISE, b""], ids=["a-random-file", "an-empty-file"])
@pytest.mark.parametrize("output", TEXTS)
def test_no_release_that_reaches_the_least_size_is_taken_for_small(file, output):
    chart = Chart({"Chart.yaml": b"{apiVersion: v2, name: a, version: 1.0.0}", "files/a": file}, "a")
    size = stored_bytes(chart, {}, [TEXTS[output]])
    assert size > 0
    assert stored_bytes(chart, {}, [TEXTS[output]], least=size) == size
    assert stored_bytes(chart, {}, [TEXTS[output]], least=size + 200_000) == 0
