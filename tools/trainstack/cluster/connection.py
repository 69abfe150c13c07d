"""A read-only connection to an API server. The `kubernetes` client supplies credentials, TLS and proxies."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from trainstack.documents import Location, TrainstackError, did_you_mean, dig

CONNECT_SECONDS = 3
READ_SECONDS = 10
_CHOOSE = "Choose the cluster with --kubeconfig and --context."


class Refused(Exception):
    """The server answered one request with an error. Other requests may still work."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Connection:
    """Sends GET requests, and no others."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.server: str = client.configuration.host.rstrip("/")

    def get(self, path: str, query: Mapping[str, str] | None = None, accept: str = "application/json") -> Any:
        """The JSON at `path`, or None if there is none."""
        code, text = self._request(f"{path}?{urlencode(query)}" if query else path, accept)
        if code == 401:
            raise TrainstackError(f"{self.server} rejects the credentials", remedy=f"Log in again. {_CHOOSE}")
        try:
            body = json.loads(text)
        except ValueError:
            body = None
        if code == 404:
            return None
        if code == 200 and isinstance(body, dict):
            return body
        raise Refused(code, str(dig(body, "message") or f"{path} gave HTTP {code}, and no Kubernetes object"))

    def _request(self, url: str, accept: str) -> tuple[int, bytes]:
        import urllib3

        with _credential_errors():
            settings = self._client.configuration.auth_settings().values()
        headers = {each["key"]: each["value"] for each in settings if each["value"]}
        # Until the server has answered once, silence most likely means that there is no server.
        timeout = urllib3.Timeout(
            connect=CONNECT_SECONDS, read=CONNECT_SECONDS if url == "/version" else READ_SECONDS
        )
        try:
            with warnings.catch_warnings(action="ignore", category=urllib3.exceptions.InsecureRequestWarning):
                response = self._client.rest_client.pool_manager.request(
                    "GET",
                    self.server + url,
                    headers={**headers, "Accept": accept},
                    timeout=timeout,
                    retries=False,
                )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and "timed out" in str(error)
            cause = "it does not answer" if timed_out else _root_cause(error)
            raise TrainstackError(
                f"can't reach the cluster at {self.server}: {cause}", remedy=_CHOOSE
            ) from None
        return response.status, response.data


def connect(kubeconfig: Path | None = None, context: str | None = None) -> Connection:
    """As kubectl does: with `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's account."""
    client, config = import_module("kubernetes.client"), import_module("kubernetes.config")

    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    listed = [named] if kubeconfig else (named or "~/.kube/config").split(os.pathsep)
    files = os.pathsep.join(each for each in map(os.path.expanduser, listed) if os.path.exists(each))
    in_pod = not (files or named or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    where = Location(files or os.pathsep.join(listed))
    if not (files or in_pod):
        raise TrainstackError("no such kubeconfig", where, _CHOOSE)
    settings = client.Configuration()
    settings.host = ""
    try:
        with _credential_errors():
            if in_pod:
                config.load_incluster_config(settings)
            else:
                config.load_kube_config(
                    files, _chosen_context(files, context), settings, persist_config=False
                )
        if not settings.host:
            raise TrainstackError("the context's cluster has no server", where, _CHOOSE)
        return Connection(client.ApiClient(settings))
    except TrainstackError:
        raise
    except Exception as error:  # The client lets anything through that a malformed file causes.
        raise TrainstackError(f"not a usable kubeconfig: {_first_line(error)}", where, _CHOOSE) from None


def _chosen_context(files: str, context: str | None) -> str:
    """Of several files, kubectl takes the current context from the first, and the client from the last."""
    merger = import_module("kubernetes.config.kube_config").KubeConfigMerger
    configs = [merger(file).config for file in files.split(os.pathsep)]
    names = [each["name"] for config in configs for each in config.safe_get("contexts") or ()]
    chosen = context or next(filter(None, (config.safe_get("current-context") for config in configs)), "")
    if chosen not in names:
        cause = f"there is no context '{chosen}'" if chosen else "there is no current context"
        raise TrainstackError(
            cause, Location(files), did_you_mean(chosen, names, listing="Contexts") or _CHOOSE
        )
    return chosen


@contextmanager
def _credential_errors() -> Iterator[None]:
    """The client only logs the failure of a credential plugin, and would go on without credentials."""
    errors = BufferingHandler(capacity=100)
    errors.setLevel(logging.ERROR)
    logging.root.addHandler(errors)
    try:
        yield
    finally:
        logging.root.removeHandler(errors)
    if errors.buffer:
        cause = f"can't get credentials for the cluster: {_first_line(errors.buffer[0].getMessage())}"
        raise TrainstackError(cause, remedy="Check that `kubectl version` reaches it.")


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return _first_line(getattr(error, "strerror", None) or error)


def _first_line(error: object) -> str:
    """Further lines may quote the file, and with it a credential."""
    return str(error).strip().partition("\n")[0]
