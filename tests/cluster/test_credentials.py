"""Credential plugins and impersonation work as with kubectl."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.kubeconfigs import as_user, kubeconfig
from support.servers import Scripted, serving
from trainstack.cluster.connection import connect
from trainstack.cluster.kubeconfig import log_in
from trainstack.documents import TrainstackError

API = "client.authentication.k8s.io/v1"


def plugin(script, **settings):
    return {"exec": {"apiVersion": API, "command": "sh", "args": ["-c", script], **settings}}


def printing(**status):
    return f"printf %s '{json.dumps({'apiVersion': API, 'kind': 'ExecCredential', 'status': status})}'"


def counting(folder, **status):
    """A plugin whose token is the number of its run."""
    runs = folder / "runs"
    return plugin(f"echo >>{runs}; {printing(token='RUN', **status)} | sed s/RUN/$(wc -l <{runs} | xargs)/")


@pytest.fixture
def server():
    with serving(Scripted, answers=[]) as (started, address):
        started.url = f"http://{address}"
        yield started


def tokens(server):
    return [each["Authorization"].removeprefix("Bearer ") for each in server.seen]


@pytest.mark.parametrize(("minutes", "expected"), [(4, ["1", "1", "1"]), (-1, ["2", "3", "4"])])
def test_a_plugin_runs_again_only_when_its_token_has_expired(server, tmp_path, minutes, expected):
    expires = (datetime.now(UTC) + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")
    connection = connect(kubeconfig(tmp_path, server.url, counting(tmp_path, expirationTimestamp=expires)))
    for _ in range(3):
        connection.send("GET", "/version")
    assert tokens(server) == expected


def test_a_token_that_stops_working_is_renewed_once(server, tmp_path):
    server.answers += [(200, None), (401, None), (200, None), (401, None), (401, None)]
    connection = connect(kubeconfig(tmp_path, server.url, counting(tmp_path)))
    assert [connection.send("GET", "/version") for _ in range(2)] == [
        {"message": f"got Bearer {n}"} for n in (1, 2)
    ]
    with pytest.raises(TrainstackError, match="rejects the credentials"):
        connection.send("GET", "/version")
    assert tokens(server) == ["1", "1", "2", "2", "3"]


def test_a_plugins_prompt_is_shown_and_it_is_told_of_the_cluster(server, tmp_path, capfd):
    script = f'echo "$PROMPT $KUBERNETES_EXEC_INFO" >&2; {printing(token="t")}'
    user = plugin(script, env=[{"name": "PROMPT", "value": "Enter"}], provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    connect(kubeconfig(tmp_path, server.url, user, extensions=extensions))
    out, err = capfd.readouterr()
    spec = {"interactive": False, "cluster": {"server": server.url, "config": {"audience": "a"}}}
    asked = {"apiVersion": API, "kind": "ExecCredential", "spec": spec}
    assert (out, json.loads(err.removeprefix("Enter "))) == ("", asked)


def test_a_plugins_path_starts_at_the_kubeconfig_and_a_token_comes_first(server, tmp_path):
    (tmp_path / "login").write_text(f"#!/bin/sh\n{printing(token='made')}")
    (tmp_path / "login").chmod(0o755)
    user = plugin("", command="./login")
    for each in (user, user | {"token": "given"}):
        connect(kubeconfig(tmp_path, server.url, each)).send("GET", "/version")
    assert tokens(server) == ["made", "given"]


def test_a_plugin_may_give_a_certificate(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=me"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    given = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    login = log_in(kubeconfig(tmp_path, "https://127.0.0.1:1", plugin(printing(**given))), None)
    files = login.settings.cert_file, login.settings.key_file
    assert ([Path(each).read_text() for each in files], login.authorization()) == (list(given.values()), "")


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("echo hunter2; exit 3"), "sh ended with exit code 3"),
        (plugin("echo hunter2"), "sh printed no valid ExecCredential"),
        (plugin(printing(token="hunter2", expirationTimestamp="hunter2")), "sh printed no valid"),
        (plugin(printing(clientKeyData="hunter2")), "sh gave neither a token nor a certificate"),
        (plugin(printing(token="hunter2\nmore")), "the token has a line break"),
        (plugin("hunter2", command="./absent", installHint="Get it."), "No such file or directory. Get it."),
        (plugin("hunter2", interactiveMode="Always"), "its plugin needs a terminal"),
        (plugin("hunter2", command=None), "`exec` needs a command"),
        ({"token": "hunter2", "as-groups": ["a"]}, "need `as`"),
        ({"token": "hunter2", "as": "me", "as-groups": "a"}, "must be a list"),
        ({"token": "hunter2", "as": "me\nyou"}, "must be one line of text"),
    ],
)
def test_a_bad_user_sends_nothing_and_shows_no_credential(cli, default_bundle, server, tmp_path, user, cause):
    result = cli("status", default_bundle, "--kubeconfig", kubeconfig(tmp_path, server.url, user))
    assert (result.code, cause in result.err, "hunter2" in result.err) == (2, True, False), result.err
    assert server.seen == []


def test_the_server_sees_the_same_user_as_from_kubectl(cluster, tmp_path):
    extra = {"example.com/reason": ["a test", "another"]}
    acting = {"as": "zoë", "as-uid": "7", "as-groups": ["llm", "ops, night"], "as-user-extra": extra}
    file = as_user(tmp_path, cluster, {"token": cluster.token, **acting})
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    seen = connect(file).send("POST", path, body=review)["status"]["userInfo"]
    groups = ["llm", "ops, night", "system:authenticated"]
    assert seen == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    by_kubectl = cluster.kubectl("--kubeconfig", file, "auth", "whoami", "-o", "json").ok().json
    assert by_kubectl["status"]["userInfo"] == seen
