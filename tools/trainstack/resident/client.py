"""The Kubernetes API, as a pod's service account."""

import json
import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

Object = dict[str, Any]

MERGE, APPLY = "application/merge-patch+json", "application/apply-patch+yaml"
_WATCH = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": "120"}


class ApiError(Exception):
    """Its arguments are the status code and the server's words."""


@dataclass(frozen=True)
class Client:
    host: str
    port: int
    account: Path
    """The folder with `token` and `ca.crt`. Both rotate, so each request reads them."""

    def get(self, path: str, **query: str) -> Object:
        """Empty if there is no such object."""
        try:
            with self._open("GET", path, query) as response:
                return dict(json.load(response))
        except ApiError as error:
            if error.args[0] != 404:
                raise
            return {}

    def patch(self, path: str, change: Object, form: str, **query: str) -> None:
        with self._open("PATCH", path, query, json.dumps(change), form) as response:
            response.read()

    def pages(self, path: str, labels: str) -> Iterator[Object]:
        query = {"labelSelector": labels, "limit": "50"}
        while True:
            yield (page := self.get(path, **query))
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def follow(self, path: str, labels: str) -> Iterator[tuple[str, Object]]:
        """Each object, and then each change, for ever. If it can't resume, it gives each object again."""
        version = ""
        while True:
            try:
                if not version:
                    for page in self.pages(path, labels):
                        yield from (("ADDED", each) for each in page["items"])
                    version = page["metadata"]["resourceVersion"]
                query = {**_WATCH, "labelSelector": labels, "resourceVersion": version}
                with self._open("GET", path, query) as response:
                    for event in map(json.loads, response):
                        if event["type"] == "ERROR":
                            raise ApiError(event["object"]["code"], event["object"]["message"])
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            yield event["type"], event["object"]
            except Exception as error:
                logging.warning("The watch broke: %r", error)
                version = "" if isinstance(error, ApiError) else version
            time.sleep(1)

    @contextmanager
    def _open(
        self, method: str, path: str, query: dict[str, str], body: str | None = None, form: str = MERGE
    ) -> Iterator[HTTPResponse]:
        # From Python 3.13 on, the default context refuses the CA of an older cluster.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.account / "ca.crt")
        token = (self.account / "token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": form, "User-Agent": "trainstack"}
        seconds = int(query.get("timeoutSeconds", 0)) + 15
        with closing(HTTPSConnection(self.host, self.port, timeout=seconds, context=context)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}", body, headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError(response.status, response.read(500).decode(errors="replace"))
            yield response
