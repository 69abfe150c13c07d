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
_BASE64_LEFT, _PER_FILE = 1.05, len('{"name":"","data":""},')
_PIECE = 64 * 1024


def stored_bytes(chart: Chart, values: Mapping[str, Any], outputs: Iterable[str], *, least: float = 0) -> int:
    """An estimate: the chart less its subcharts, the values and the output, as JSON, gzip, then base64.

    It is 0 if the release is surely smaller than `least`, which saves most of the slow part, gzip.
    """
    stored = [name for name in chart.files if not name.startswith("charts/") and name not in _STORED_AS_DATA]
    rest = {
        "chart": [chart.metadata, all_defaults(chart)],
        "config": values,
        "manifest": "---\n".join(outputs),
    }
    # However random a file is, gzip takes its base64 back to about its own size.
    of_files = sum(len(chart.files[name]) * _BASE64_LEFT + len(name) + _PER_FILE for name in stored)
    if _fits(_as_json(rest), least * 3 / 4 - of_files):
        return 0
    files = [{"name": name, "data": base64.b64encode(chart.files[name]).decode()} for name in stored]
    return len(zlib.compress(_as_json({"files": files, **rest}), 6)) * 4 // 3


def _as_json(record: Mapping[str, Any]) -> bytes:
    text = json.dumps(record, separators=(",", ":")).encode()
    for character in b"<>&":  # Go escapes these, and scripts are full of them.
        text = text.replace(bytes([character]), b"\\u%04x" % character)
    return text


def _fits(text: bytes, room: float) -> bool:
    """Whether gzip makes the text smaller than `room`. It compresses no more than it takes to show that."""
    size = len(text)
    for start in range(0, len(text) if room > 0 else 0, _PIECE):
        if size < room:
            break
        piece = text[start : start + _PIECE]
        size -= len(piece) - len(zlib.compress(piece, 1))
    return size < room
