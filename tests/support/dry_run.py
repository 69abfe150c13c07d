"""A real API server's verdict on an object: a create, as a dry run, with strict field validation."""

import http.client
import json
import ssl
from typing import Any, NamedTuple


class Answer(NamedTuple):
    code: int
    body: Any

    @property
    def accepted(self):
        return self.code == 201


class DryRun:
    """One connection, as thousands of `kubectl` runs would take minutes."""

    def __init__(self, cluster):
        context = ssl.create_default_context(cafile=cluster.ca_file)
        self._connection = http.client.HTTPSConnection(
            cluster.server.removeprefix("https://"), context=context
        )
        self._headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json"}
        self._urls = {}

    def close(self):
        self._connection.close()

    def create(self, data):
        key = data["apiVersion"], data["kind"]
        if key not in self._urls:
            self._urls[key] = self._url(*key)
        return self._request("POST", f"{self._urls[key]}?dryRun=All&fieldValidation=Strict", json.dumps(data))

    def _url(self, api_version, kind):
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        resources = self._request("GET", root).body["resources"]
        resource = next(each for each in resources if each["kind"] == kind and "/" not in each["name"])
        return f"{root}{'/namespaces/default' * resource['namespaced']}/{resource['name']}"

    def _request(self, method, url, body=None):
        self._connection.request(method, url, body, self._headers)
        response = self._connection.getresponse()
        return Answer(response.status, json.load(response))
