"""How large a release is in the Secret where Helm stores it."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from trainstack.helm.archives import CHART_FILE
from trainstack.helm.chart import Chart
from trainstack.helm.values import all_defaults

_STORED_AS_DATA = (CHART_FILE, "values.yaml")


def stored_bytes(chart: Chart, values: Mapping[str, Any], outputs: Iterable[str], *, least: float = 0) -> int:
    """An estimate: the chart less its subcharts, the values and the output, as JSON, gzip, then base64.

    It is 0 if the release is smaller than `least` even without gzip, which is the slow part.
    """
    stored = [name for name in chart.files if not name.startswith("charts/") and name not in _STORED_AS_DATA]
    record = {
        "files": [{"name": name, "data": base64.b64encode(chart.files[name]).decode()} for name in stored],
        "chart": [chart.metadata, all_defaults(chart)],
        "config": values,
        "manifest": "---\n".join(outputs),
    }
    text = json.dumps(record, separators=(",", ":")).encode()
    return 0 if len(text) * 4 // 3 < least else len(zlib.compress(text, 6)) * 4 // 3
