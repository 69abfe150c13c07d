"""Requests to an API server, through the `kubernetes` client's pool of connections."""

import json
import re
import ssl
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import getproxies_environment

import urllib3
from urllib3 import BaseHTTPResponse as Response
from urllib3.exceptions import HTTPError, InsecureRequestWarning, MaxRetryError, ProtocolError

from trainstack.cluster.kubeconfig import CHOOSE, Login, first_line, log_in
from trainstack.documents import TrainstackError
from trainstack.kube.manifest import Object, as_map

CONNECT_SECONDS = 3
READ_SECONDS = 35
"""A request may wait up to 30 seconds for a webhook."""
RETRIES = 10
PATIENCE_SECONDS = 30
"""How long one request is tried again, from its first failure."""
JSON = "application/json"
_TEXT = "*/*"
_RETRIES_OF_A_VERDICT = 2
_LOOPBACK = "localhost,127.0.0.0/8,::1"

Query = Mapping[str, str] | None


class Refused(Exception):
    """The server answered one request with an error. Other requests may still work."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Connection:
    """Sends any request. What only reads a cluster goes through `Live`.

    A request may arrive twice, as its answer may be lost. So give what you create a name of your own, and
    expect a 409 for it, or a 404 for what you delete.
    """

    def __init__(self, login: Login) -> None:
        self._login = login
        self.server = _without_password(login.settings.host)
        self.namespace = login.namespace
        self._pool, self.proxy = _pool_for(login.settings)
        self._token = ""
        self._has_answered = False
        # A server that turned down every retry of one request gets none for the next, until it recovers.
        self._is_down = False

    def send(
        self, method: str, path: str, query: Query = None, *, body: Object | None = None, accept: str = JSON
    ) -> Object:
        """Raises `Refused` for an error of this request, and `TrainstackError` if no request can work."""
        response = self._answer(method, path, query, body, accept)
        if (found := _object_in(response)) is None:
            raise _no_object(path, response.status)
        return found

    def read_text(self, path: str, query: Query) -> str:
        """What is no object, such as a log."""
        return self._answer("GET", path, query, None, _TEXT).data.decode(errors="replace")

    def read_chunks(self, path: str, query: Query, seconds: int) -> Iterator[bytes]:
        """The same, as it comes. `seconds` of silence raise TimeoutError."""
        response = self._answer("GET", path, query, None, _TEXT, seconds)
        try:
            yield from response.stream()
        except urllib3.exceptions.TimeoutError:
            raise TimeoutError(f"{path} gave nothing for {seconds} s") from None
        except HTTPError as error:
            raise Refused(500, f"{path} broke off: {first_line(error)}") from None
        finally:
            response.close()

    def _answer(
        self, method: str, path: str, query: Query, body: Object | None, accept: str, streams_for: int = 0
    ) -> Response:
        url = self.server + path + (f"?{urlencode(query)}" if query else "")
        expects_500 = accept == _TEXT or "dryRun" in (query or {})  # From a lost node, or a failing webhook.
        request = partial(self._request, method, url, body, accept, expects_500, streams_for)
        was_let_in, response = self._has_answered, request()
        if response.status == 401 and was_let_in and self._login.plugin:
            self._login.plugin.renew()
            response = request()
        if 200 <= response.status < 300:
            return response
        if response.status == 401:
            raise TrainstackError(f"{self.server} rejects the credentials", remedy=f"Log in again. {CHOOSE}")
        if reason := as_map(_object_in(response)).get("message"):
            raise Refused(response.status, self._without_token(str(reason)))
        raise _no_object(path, response.status)

    def _request(
        self, verb: str, url: str, body: Object | None, accept: str, expects_500: bool, streams_for: int
    ) -> Response:
        headers = urllib3.HTTPHeaderDict(self._login.impersonation)
        kind = "application/merge-patch+json" if verb == "PATCH" else JSON
        headers.update({"Accept": accept, "Accept-Encoding": "gzip", "Content-Type": kind})
        if authorization := self._login.authorization():
            headers["Authorization"], self._token = authorization, authorization.rpartition(" ")[2]
        # Until the server has answered once, silence most likely means that there is no server.
        patience = (streams_for or READ_SECONDS) if self._has_answered else CONNECT_SECONDS
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=patience)
        retries = _Retry(0 if self._is_down else RETRIES, allowed_methods=None, raise_on_status=False)
        retries.is_first, retries.expects_500 = not self._has_answered, expects_500
        try:
            with warnings.catch_warnings(action="ignore", category=InsecureRequestWarning):
                response = self._pool.request(
                    verb,
                    url,
                    json=body,
                    headers=headers,
                    timeout=timeout,
                    retries=retries,
                    redirect=False,
                    preload_content=not streams_for,
                )
        except (HTTPError, OSError, ValueError) as error:
            self._is_down = True
            raise self._unreachable(error) from None
        self._has_answered = True
        self._is_down = _is_trouble(response.status) and not (response.status == 500 and expects_500)
        return response

    def _unreachable(self, error: BaseException) -> TrainstackError:
        error = error.reason or error if isinstance(error, MaxRetryError) else error
        timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and "timed out" in str(error)
        while deeper := error.__cause__ or error.__context__:
            error = deeper
        said = self._without_token(first_line(getattr(error, "strerror", None) or error))
        cause = "it does not answer" if timed_out else said
        way = f"{self.server} through the proxy {self.proxy}" if self.proxy else self.server
        remedy = "Check the proxy, which proxy-url or HTTPS_PROXY names." if self.proxy else CHOOSE
        return TrainstackError(f"can't reach the cluster at {way}: {cause}", remedy=remedy)

    def _without_token(self, text: str) -> str:
        """A gateway may repeat the request in its error."""
        return text.replace(self._token, "(the token)") if self._token else text


def connect(kubeconfig: Path | None = None, context: str | None = None) -> Connection:
    return Connection(log_in(kubeconfig, context))


class _Retry(urllib3.Retry):
    """urllib3's retries, with a limit on their time."""

    is_first = False
    """Whether the server has yet to answer. Silence or a closed port then means that there is none."""
    expects_500 = False
    """Whether a 500 is most likely a verdict that lasts, as on a log whose node is gone."""
    _ends = 0.0

    def new(self, **changes: Any) -> Self:
        """urllib3 calls it after each failure."""
        made = super().new(**changes, backoff_factor=0.25, backoff_max=5)
        made.is_first, made.expects_500 = self.is_first, self.expects_500
        made._ends = self._ends or time.monotonic() + PATIENCE_SECONDS
        return made

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        if status_code == 500 and self.expects_500:
            return len(self.history) < _RETRIES_OF_A_VERDICT
        return _is_trouble(status_code)

    def is_exhausted(self) -> bool:
        error = self.history[-1].error
        if self.is_first and error is not None:
            is_cut = any(isinstance(each, ssl.SSLEOFError) for each in error.args)
            if not (is_cut or isinstance(error, ProtocolError)):  # Only a server can drop a connection.
                return True
        return self._ends <= time.monotonic() or super().is_exhausted()

    def sleep(self, response: Response | None = None) -> None:
        asked = response.headers.get("Retry-After", "") if response else ""
        pause = float(asked) if asked.isdecimal() else self.get_backoff_time()
        time.sleep(max(min(pause, self._ends - time.monotonic()), 0))


def _is_trouble(status: int) -> bool:
    return status == 429 or status >= 500


def _pool_for(settings: Any) -> tuple[urllib3.PoolManager, str]:
    """The client's pool, and its proxy without the password.

    As for kubectl, that is `proxy-url`, else $HTTPS_PROXY, which is not for loopback or what $NO_PROXY lists.
    """
    rest, proxy = import_module("kubernetes.client.rest"), str(settings.proxy or "")
    with suppress(ValueError):  # The request will say what is wrong with the server's address.
        if not (proxy or rest.should_bypass_proxies(settings.host, f"{_LOOPBACK},{settings.no_proxy or ''}")):
            proxy = getproxies_environment().get(urlsplit(settings.host).scheme, "")
    if not proxy:
        return rest.RESTClientObject(settings).pool_manager, ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    # With the h, the proxy resolves the server's name, as it does for kubectl.
    settings.proxy, settings.no_proxy = proxy.replace("socks5://", "socks5h://"), ""
    try:
        if (parts := urlsplit(proxy)).username and not rest.is_socks_proxy_url(proxy):
            login = unquote(f"{parts.username}:{parts.password or ''}")  # The client would not send it.
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
            settings.proxy = _without_password(proxy)
        return rest.RESTClientObject(settings).pool_manager, _without_password(proxy)
    except ValueError:
        remedy = "Write proxy-url or HTTPS_PROXY as http://, https:// or socks5://, then HOST:PORT."
        raise TrainstackError(f"can't use the proxy {_without_password(proxy)}", remedy=remedy) from None


def _without_password(address: str) -> str:
    return re.sub(r"(?<=://).*@", "", address)


def _object_in(response: Response) -> Object | None:
    with suppress(ValueError):
        if isinstance(found := json.loads(response.data), dict):
            return found
    return None


def _no_object(path: str, status: int) -> Refused:
    return Refused(status, f"{path} gave HTTP {status}, and no Kubernetes object")
