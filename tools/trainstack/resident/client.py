"""The Kubernetes API, as a pod's service account."""

import json
import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

Object = dict[str, Any]

JSON, MERGE, APPLY = "application/json", "application/merge-patch+json", "application/apply-patch+yaml"
ONLY_METADATA = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
WITH_AN_OBJECT = ("PRESENT", "ADDED", "MODIFIED", "DELETED")
_PATIENCE_SECONDS = 15


class ApiError(Exception):
    """Its arguments are the status code and the server's words."""


@dataclass(frozen=True)
class Client:
    host: str
    port: int
    account: Path
    """The folder with `token` and `ca.crt`. Both rotate, so each request reads them."""

    def get(self, path: str, accept: str = JSON, **query: str) -> Object:
        """Empty if there is no such object."""
        try:
            with self._open("GET", path, query, {"Accept": accept}) as response:
                return dict(json.load(response))
        except ApiError as error:
            if error.args[0] != 404:
                raise
            return {}

    def send(self, method: str, path: str, body: object, form: str = JSON, **query: str) -> Object:
        with self._open(method, path, query, {"Content-Type": form}, json.dumps(body)) as response:
            return dict(json.load(response))

    def patch(self, path: str, change: Object, form: str, **query: str) -> None:
        self.send("PATCH", path, change, form, **query)

    def chunks(self, path: str, query: dict[str, str], seconds: int = _PATIENCE_SECONDS) -> Iterator[bytes]:
        """What is no object, such as a log, as it comes. `seconds` of silence raise TimeoutError."""
        with self._open("GET", path, query, {}, seconds=seconds) as response:
            yield from iter(lambda: response.read1(2**14), b"")

    def pages(self, path: str, labels: str, accept: str = JSON) -> Iterator[Object]:
        query = {"labelSelector": labels, "limit": "50" if accept == JSON else "500"}
        while True:
            if not (page := self.get(path, accept, **query)):
                raise ApiError(404, f"the cluster doesn't serve {path}")
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def items(self, path: str, labels: str = "", accept: str = JSON) -> Iterator[Object]:
        return (each for page in self.pages(path, labels, accept) for each in page["items"] or ())

    def follow(self, path: str, labels: str, since: str = "") -> Iterator[tuple[str, Object]]:
        """The changes after the version `since`, then each object, and then each change, for ever.

        The objects are PRESENT, between LISTING and LISTED. After LOST, the server has forgotten some
        changes, and each object comes again. A BOOKMARK has only a version.
        """
        version, is_listed = since, False
        while True:
            try:
                if version:
                    count = 0
                    for event, item in self._changes(path, labels, version, 120 if is_listed else 1):
                        version, count = item["metadata"]["resourceVersion"], count + 1
                        yield event, item
                    if is_listed or count > 50:  # With so many, there may be more.
                        continue
                yield "LISTING", {}
                for page in self.pages(path, labels):
                    yield from (("PRESENT", each) for each in page["items"])
                # After a restore of etcd, `since` may lie in the future.
                version = min(filter(None, (version, page["metadata"]["resourceVersion"])), key=int)
                is_listed = True
                yield "LISTED", {"metadata": {"resourceVersion": version}}
            except Exception as error:
                logging.warning("The watch of %s broke: %r", path, error)
                if version and isinstance(error, ApiError) and error.args[0] in (404, 410):
                    version, is_listed = "", False
                    yield "LOST", {}
                time.sleep(1)

    def _changes(self, path: str, labels: str, version: str, seconds: int) -> Iterator[tuple[str, Object]]:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query |= {"labelSelector": labels, "resourceVersion": version}
        with self._open("GET", path, query, {}, seconds=seconds + _PATIENCE_SECONDS) as response:
            for event in map(json.loads, response):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        headers: dict[str, str],
        body: str | None = None,
        seconds: int = _PATIENCE_SECONDS,
    ) -> Iterator[HTTPResponse]:
        context = _trusting((self.account / "ca.crt").read_text())
        token = (self.account / "token").read_text().strip()
        headers = {**headers, "Authorization": f"Bearer {token}", "User-Agent": "trainstack"}
        with closing(HTTPSConnection(self.host, self.port, timeout=seconds, context=context)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}", body, headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError(response.status, response.read(500).decode(errors="replace"))
            yield response


@lru_cache(maxsize=1)
def _trusting(authority: str) -> ssl.SSLContext:
    """From Python 3.13 on, the default context refuses the CA of an older cluster."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context
