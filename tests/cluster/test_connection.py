"""A cluster that can't be reached or read is named, and nothing is ever written."""

import http.server
import json
import socket
import threading

import pytest

from support import ROOT
from support.control_plane import free_ports, wait_for
from support.kubeconfigs import as_account, as_user, kubeconfig
from support.nodes import node, set_nodes
from trainstack.cluster import live
from trainstack.documents import parse

BASIC_RULES = 7
NAMELESS = "not a usable kubeconfig: it is empty, or has a cluster, a context or a user without a name."
COMMANDS = pytest.mark.parametrize("command", ["preflight", "status"])


@pytest.fixture
def refusal(cli, default_bundle):
    def run(file, *flags, command="preflight"):
        result = cli(command, default_bundle, "--kubeconfig", file, *flags)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result.err
        return result.err

    return run


@COMMANDS
def test_nothing_listens(refusal, tmp_path, command):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    assert f"can't reach the cluster at {server}: Connection refused" in refusal(
        kubeconfig(tmp_path, server), command=command
    )


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_never_answers(refusal, tmp_path, monkeypatch, scheme):
    monkeypatch.setattr("trainstack.cluster.connection.CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "does not answer" in refusal(
            kubeconfig(tmp_path, f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such kubeconfig"),
        ("", "not a usable kubeconfig"),
        ("users: [{token: hunter2", "not a usable kubeconfig"),
        ("users: [{token: *hunter2}]", "not a usable kubeconfig: it is not YAML at line 1"),
        ("users: [{token: !hunter2 }]", "not a usable kubeconfig: it is not YAML at line 1"),
        (
            "{current-context: a, contexts: [{name: a, context: {user: u}}],"
            " users: [{name: u, token: hunter2}]}",
            "not a usable kubeconfig: Invalid kube-config file. Expected key user in the entry 'u' of users",
        ),
        ("- a list", "not a usable kubeconfig"),
        ("contexts: []\nclusters: []\nusers: []", "there is no current context"),
        (
            "{current-context: a, contexts: [{name: a, context: {cluster: c, user: u}}],"
            " users: [{name: u, user: {token: hunter2}}], clusters: [{name: c, cluster: {}}]}",
            "the context's cluster has no server",
        ),
        ("users: [{user: {token: hunter2}}]", NAMELESS),
        ("users: [{user: {token: hunter2}}, {name: u}]", NAMELESS),
        ("users: [hunter2]", NAMELESS),
    ],
)
def test_a_bad_kubeconfig(refusal, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "config").write_text(text)
    message = refusal(tmp_path / "config")
    assert message.startswith(f"error: {tmp_path / 'config'}: {cause}")
    assert "hunter2" not in message


def test_a_kubeconfig_is_held_to_the_limits(refusal, tmp_path):
    file = tmp_path / "config"
    with file.open("wb") as stream:
        stream.truncate(33 * 2**20)
    assert refusal(file).startswith(f"error: {file}: the input is larger than the limit of 32 MiB")
    file.write_text("[" * 129 + "]" * 129)
    assert "128" in refusal(file).removeprefix(f"error: {file}")


def test_a_misspelt_context(refusal, tmp_path):
    assert "Did you mean 'staging'?" in refusal(
        kubeconfig(tmp_path, "https://127.0.0.1:1"), "--context", "stagin"
    )


def test_wrong_credentials_and_an_unknown_certificate(refusal, cluster, tmp_path):
    assert "rejects the credentials" in refusal(as_user(tmp_path, cluster, {"token": "wrong"}))
    assert "certificate verify failed" in refusal(kubeconfig(tmp_path, cluster.server))


def test_a_folder_that_is_no_bundle_is_named_first(cli, tmp_path):
    result = cli("status", tmp_path)
    assert (result.code, "not a bundle" in result.err) == (2, True)


def test_the_context_is_chosen_by_flag_or_as_for_install_sh(cli, cluster, default_bundle, tmp_path):
    dead = kubeconfig(tmp_path, "https://127.0.0.1:1")
    both = {"KUBECONFIG": f"{dead}:{cluster.kubeconfig}"}
    assert cli("status", default_bundle, env=both).code == 2
    assert cli("status", default_bundle, "--context", "test", env=both).code == 1
    assert cli("status", default_bundle, env=both | {"HELM_KUBECONTEXT": "test"}).code == 1


def test_a_missing_permission_is_named_and_the_documented_role_is_enough(
    ask, cluster, default_bundle, tmp_path
):
    set_nodes(cluster, node("a"))
    file = as_account(tmp_path, cluster, "checker")
    report = ask("preflight", default_bundle, kubeconfig=file)
    assert (
        report.failures["nodes selection"]
        == "Forbidden: you lack the permission to list nodes in the whole cluster."
    )
    assert "constraint K8s.server.version" in report.of("pass")
    failures = ask("status", default_bundle, kubeconfig=file).failures
    assert failures["release kubeflow-trainer"].endswith("list secrets in the namespace kubeflow-system.")

    page = (ROOT / "docs" / "cluster-checks.md").read_text()
    role = parse(page.split("## Permissions")[1].split("```yaml\n")[1].partition("```")[0], "role")[0].data
    cluster.apply({**role, "rules": role["rules"][:BASIC_RULES]})
    binding = ("checker", "--clusterrole=trainstack-checks", "--serviceaccount=default:checker")
    cluster.kubectl("create", "clusterrolebinding", *binding).ok()
    wait_for(
        lambda: ask("preflight", default_bundle, kubeconfig=file).code == 0, "the role to apply", seconds=20
    )
    skipped = ask("preflight", default_bundle, "--strict", kubeconfig=file)
    assert (skipped.code, list(skipped.of("skip"))) == (0, ["collision training-runtimes", "pods default"])
    assert skipped.of("skip")["pods default"].endswith("create pods in the namespace default.")
    full = ask("status", default_bundle)
    assert ask("status", default_bundle, kubeconfig=file).failures.items() <= full.failures.items()

    cluster.apply(role)
    wait_for(lambda: ask("status", default_bundle, kubeconfig=file) == full, "the whole role", seconds=20)


def test_long_lists_are_read_page_by_page(ask, cluster, default_bundle, monkeypatch):
    monkeypatch.setattr(live, "PAGE", 2)
    set_nodes(cluster, *(node(name) for name in "abcde"))
    assert ask("preflight", default_bundle).of("pass")["nodes selection"].startswith("5 of 5")


class VersionOnly(http.server.BaseHTTPRequestHandler):
    """Answers /version, and fails everything else. Any method but GET would be logged as unsupported."""

    def do_GET(self):
        self.send_response(200 if self.path == "/version" else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"gitVersion": "v1.34.0-eks-1", "message": "etcd is down"}).encode())

    def log_message(self, *_):
        self.server.methods.add(self.command)


@COMMANDS
@pytest.mark.usefixtures("pauses")
def test_a_server_in_trouble_fails_the_checks_and_sees_only_reads(ask, default_bundle, tmp_path, command):
    with http.server.HTTPServer(("127.0.0.1", 0), VersionOnly) as server:
        server.methods = set()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        report = ask(
            command, default_bundle, kubeconfig=kubeconfig(tmp_path, f"http://127.0.0.1:{server.server_port}")
        )
        server.shutdown()
    assert {message.rpartition(": ")[2] for message in report.failures.values()} == {"etcd is down"}
    assert server.methods == {"GET"}
