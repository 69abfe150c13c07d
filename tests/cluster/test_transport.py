"""Retries, proxies and tokens, against small servers on loopback."""

import contextlib
import json
import select
import socket
import socketserver

import pytest

from support.control_plane import free_ports
from support.kubeconfigs import as_user, kubeconfig
from support.servers import CUT_IN_A_CHUNK, CUT_SHORT, DROPPED, Scripted, serving
from trainstack.cluster.connection import Refused, connect
from trainstack.cluster.live import Live
from trainstack.documents import TrainstackError


@pytest.fixture
def scripted(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*answers, token="hunter2"):
            server, address = stack.enter_context(serving(Scripted, answers=list(answers)))
            return server, connect(kubeconfig(tmp_path, f"http://{address}", {"token": token}))

        yield start


ANSWER = {"message": "got Bearer hunter2"}
FAULTS = [*((code, None) for code in (429, 500, 502, 503, 504)), DROPPED, CUT_SHORT, CUT_IN_A_CHUNK]


def test_a_request_is_retried_after_the_pause_that_the_server_asks_for(scripted, pauses):
    _, connection = scripted((429, "2"), (429, None), (503, "soon"), (503, "3"))
    assert connection.send("GET", "/version") == ANSWER
    assert pauses == [2, 0.5, 1, 3]


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_passing_fault_ends_no_read(scripted, pauses, fault):
    server, connection = scripted(*[fault, fault, (200, None)] * 4)
    assert [connection.send("GET", "/version"), connection.send("GET", "/api")] == [ANSWER] * 2
    assert json.loads(connection.read_text("/log", {})) == ANSWER
    connection.send("POST", "/pods", {"dryRun": "All"}, body={})
    assert len(server.seen) == 12


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ((429, "1"), [1] * 10),
        ((503, "3600"), [30]),
        (DROPPED, [0, 0.5, 1, 2, 4, 5, 5, 5, 5, 2.5]),
    ],
)
def test_retries_end_and_are_not_repeated_for_each_request(scripted, pauses, fault, expected):
    server, connection = scripted(*[fault] * 50)
    for _ in range(3):
        with pytest.raises((Refused, TrainstackError)):
            connection.send("GET", "/version")
    assert pauses == expected
    server.answers[:] = [(200, None), (503, "1")]
    assert [connection.send("GET", "/version"), connection.send("GET", "/version")] == [ANSWER] * 2


@pytest.mark.parametrize("code", [301, 400, 403, 409, 422])
def test_a_refusal_is_not_retried(scripted, pauses, code):
    server, connection = scripted((code, "1"))
    with pytest.raises(Refused):
        connection.send("GET", "/version")
    assert (len(server.seen), pauses) == (1, [])


def test_the_log_of_a_lost_node_is_soon_given_up(scripted, pauses):
    _, connection = scripted(*[(500, None)] * 3, (503, "7"))
    with pytest.raises(Refused):
        connection.read_text("/log", {})
    assert (connection.send("GET", "/version"), pauses) == (ANSWER, [0, 0.5, 7])


def test_no_message_holds_the_token(scripted):
    server, connection = scripted((403, None), token="hunter2\n")
    with pytest.raises(Refused, match=r"^got Bearer \(the token\)$"):
        connection.send("GET", "/version")
    assert [each["Authorization"] for each in server.seen] == ["Bearer hunter2"]
    with pytest.raises(TrainstackError, match="the token has a line break") as error:
        scripted(token="hunter2\nmore")[1].send("GET", "/version")
    assert "hunter2" not in str(error.value)


class Tunnel(socketserver.BaseRequestHandler):
    """An HTTP or SOCKS 5 proxy that leads only to the server's `target`."""

    def handle(self):
        client = self.request
        first = client.recv(4096)
        if first.startswith(b"CONNECT"):
            self.server.seen.append(first)
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            client.sendall(b"\x05\x00")
            self.server.seen.append(client.recv(4096))
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(self.server.target) as target, contextlib.suppress(OSError):
            while True:
                for ready in select.select([client, target], [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    (target if ready is client else client).sendall(data)


@pytest.mark.parametrize(
    ("start", "sent"),
    [("http://me:pw@", b"Basic bWU6cHc="), ("me:p%77@", b"Basic bWU6cHc="), ("socks5://", b"\x05\x01")],
)
def test_proxy_url(cluster, tmp_path, monkeypatch, start, sent):
    monkeypatch.setenv("no_proxy", "*")  # It holds only for the environment's proxy.
    with serving(Tunnel, target=("127.0.0.1", int(cluster.server.rpartition(":")[2]))) as (proxy, address):
        file = as_user(tmp_path, cluster, {"token": cluster.token}, **{"proxy-url": start + address})
        assert Live(connect(file)).get("v1", "Namespace", "default")
    assert sent in proxy.seen[0]


@pytest.mark.parametrize(
    ("scheme", "told"),
    [("http", "through the proxy"), ("socks5", "through the proxy"), ("ftp", "use the proxy")],
)
def test_a_bad_proxy_is_named_without_its_password(cli, default_bundle, tmp_path, scheme, told):
    server, proxy = (f"127.0.0.1:{port}" for port in free_ports(2))
    file = kubeconfig(tmp_path, f"https://{server}", **{"proxy-url": f"{scheme}://me:hunter2@{proxy}"})
    result = cli("status", default_bundle, "--kubeconfig", file)
    assert (result.code, f"{told} {scheme}://{proxy}" in result.err) == (2, True), result.err
    assert "hunter2" not in result.err


@pytest.mark.parametrize(
    ("server", "proxy"),
    [("api.example.test", "socks5://proxy.test:1"), ("192.0.2.7", ""), ("127.0.0.1:6443", "")],
)
def test_the_environments_proxy_is_chosen_as_by_kubectl(tmp_path, monkeypatch, server, proxy):
    """Nothing is sent."""
    settings = {"https": "socks5://proxy.test:1", "http": "http://other.test:1", "no": "192.0.2.0/24"}
    settings["all"] = "http://ignored.test:1"
    for name, value in settings.items():
        monkeypatch.setenv(f"{name}_proxy", value)
    assert connect(kubeconfig(tmp_path, f"https://{server}")).proxy == proxy
