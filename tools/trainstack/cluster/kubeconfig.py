"""Which cluster to talk to, and as whom. The `kubernetes` client reads the kubeconfig.

This module adds only what kubectl does and the client doesn't.
"""

import json
import os
import subprocess
import sys
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from trainstack.documents import Location, TrainstackError, YamlError, did_you_mean, dig, read_text, scan
from trainstack.kube.manifest import Object

CHOOSE = "Choose the cluster with --kubeconfig and --context."
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LISTS = ("clusters", "contexts", "users")
_BEFORE_A_PLUGIN = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
"""kubectl runs no plugin for a user who has one of these."""
_CERTIFICATE = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}
"""A plugin's names for a certificate and its key, and a kubeconfig's."""


class Plugin:
    """A user's `exec`, from the kubeconfig `file`.

    The client's own runner hides a plugin's prompts, only logs its failure, and runs it for each request
    once a token has under five minutes left.
    """

    def __init__(self, settings: Object, cluster: Object, file: str) -> None:
        if not (dig(settings, "command") and dig(settings, "apiVersion")):
            raise ValueError("the user's `exec` needs a command and an apiVersion")
        program = settings["command"]
        self._program = str(Path(file).absolute().parent / program) if os.sep in program else program
        self._settings, self._cluster = settings, cluster
        self.renew()

    def token(self) -> str:
        if self._expires and self._expires <= datetime.now(UTC):
            self.renew()
        return self.credential.get("token", "")

    def renew(self) -> None:
        """No error quotes the plugin's output, which may hold a credential."""
        output = self._run()
        try:
            status = dig(json.loads(output), "status")
            expires = dig(status, "expirationTimestamp")
            self._expires = datetime.fromisoformat(expires).astimezone(UTC) if expires else None
        except (ValueError, TypeError):
            raise _no_credentials(f"{self._program} printed no valid ExecCredential") from None
        self.credential = {key: str(status[key]) for key in ("token", *_CERTIFICATE) if dig(status, key)}
        if not ("token" in self.credential or self.credential.keys() >= _CERTIFICATE.keys()):
            raise _no_credentials(f"{self._program} gave neither a token nor a certificate with its key")

    def _run(self) -> bytes:
        """Its stderr is the user's, who may have to enter a code that it shows there."""
        settings, mode = self._settings, self._settings.get("interactiveMode")
        spec: Object = {"interactive": mode != "Never" and bool(sys.stdin) and sys.stdin.isatty()}
        if mode == "Always" and not spec["interactive"]:
            raise _no_credentials("its plugin needs a terminal, as its interactiveMode is Always")
        if settings.get("provideClusterInfo"):
            spec["cluster"] = cluster = dict(self._cluster)
            for each in cluster.pop("extensions", None) or ():
                if dig(each, "name") == "client.authentication.k8s.io/exec":
                    cluster["config"] = dig(each, "extension")
        asked = {"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": spec}
        own = {each["name"]: str(each["value"]) for each in settings.get("env") or ()}
        try:
            return subprocess.check_output(
                [self._program, *map(str, settings.get("args") or ())],
                env={**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(asked)},
                stdin=None if spec["interactive"] else subprocess.DEVNULL,
            )
        except subprocess.CalledProcessError as error:
            raise _no_credentials(f"{self._program} ended with exit code {error.returncode}") from None
        except OSError as error:
            hint = " ".join(str(settings.get("installHint") or "").split())
            raise _no_credentials(f"can't run {self._program}: {error.strerror}", hint) from None


def _no_credentials(cause: str, hint: str = "") -> TrainstackError:
    remedy = hint or "Check that `kubectl version` reaches it."
    return TrainstackError(f"can't get credentials for the cluster: {cause}", remedy=remedy)


@dataclass(frozen=True)
class Login:
    """`settings` is the client's Configuration, and `namespace` that of the context or of the pod."""

    settings: Any
    namespace: str
    plugin: Plugin | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
    """The headers by which the caller acts as another user."""

    def authorization(self) -> str:
        """That header's value, renewed if it has expired. Empty for a user with a certificate alone."""
        if self.plugin and (token := self.plugin.token()):
            value = f"Bearer {token.strip()}"
        else:
            value = (self.settings.get_api_key_with_prefix("BearerToken") or "").strip()
        if not (value.isascii() and value.isprintable()):  # HTTP's library would quote it in its error.
            cause = "the token has a line break or another character that HTTP doesn't allow"
            raise TrainstackError(cause, remedy="Correct it in the kubeconfig, or log in again.")
        return value


def log_in(kubeconfig: Path | None, context: str | None) -> Login:
    """With `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's account.

    The client would go by the $KUBECONFIG that it saw when it was imported.
    """
    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    listed = [named] if kubeconfig else (named or "~/.kube/config").split(os.pathsep)
    files = [each for each in map(os.path.expanduser, listed) if os.path.exists(each)]
    where = Location(os.pathsep.join(files or listed))
    if not files and (named or context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise TrainstackError("no such kubeconfig", where, CHOOSE)
    settings = import_module("kubernetes.client").Configuration(host="", proxy="")
    try:
        if files:
            return _from_files(settings, files, context, where)
        import_module("kubernetes.config").load_incluster_config(settings)
        return Login(settings, _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.is_file() else "default")
    except TrainstackError:
        raise
    except yaml.MarkedYAMLError as error:  # Its message may quote a credential.
        cause = "it is not YAML" + (f" at line {error.problem_mark.line + 1}" if error.problem_mark else "")
    except Exception as error:  # The client lets anything through that a malformed file causes.
        cause = first_line(error)
    raise TrainstackError(f"not a usable kubeconfig: {cause}", where, CHOOSE)


def first_line(error: object) -> str:
    """Further lines may quote the file, and with it a credential."""
    return str(error).strip().partition("\n")[0]


def _from_files(settings: Any, files: list[str], context: str | None, where: Location) -> Login:
    library = import_module("kubernetes.config.kube_config")
    for found in (each for file in files for each in scan(read_text(Path(file)), file)):
        if isinstance(found, YamlError) and found.kind == "limit":  # The client's reader has no limits.
            raise found
    # The client's errors name an entry by its text, credentials too.
    try:
        merged = library.KubeConfigMerger(where.file)
        entries = {key: {each["name"]: each for each in merged.config.value[key]} for key in _LISTS}
    except library.ConfigException:
        raise ValueError("it is empty, or has a cluster, a context or a user without a name") from None
    for key, named in entries.items():
        for name, entry in named.items():
            entry.name = f"the entry '{name}' of {key}"

    # Of several files, kubectl takes the current context from the first, and the client from the last.
    current = (each.get("current-context") for each in merged.config_files.values())
    chosen = context or next(filter(None, current), "")
    if chosen not in entries["contexts"]:
        cause = f"there is no context '{chosen}'" if chosen else "there is no current context"
        remedy = did_you_mean(chosen, entries["contexts"], listing="Contexts") or CHOOSE
        raise TrainstackError(cause, where, remedy)
    loader = library.KubeConfigLoader(merged.config, chosen, config_base_path=None)

    choices = loader.current_context["context"]
    cluster, account = entries["clusters"][choices["cluster"]], entries["users"].get(choices.get("user"))
    user = account["user"].value if account else {}
    impersonation, plugin = _impersonation(user), None
    if account and (command := user.pop("exec", None)) and not any(map(user.get, _BEFORE_A_PLUGIN)):
        plugin = Plugin(command, cluster["cluster"].value, account.path)
        for given in _CERTIFICATE.keys() & plugin.credential.keys():
            user[_CERTIFICATE[given]] = b64encode(plugin.credential[given].encode()).decode()
    loader.load_and_set(settings)
    if not settings.host:
        raise TrainstackError("the context's cluster has no server", where, CHOOSE)
    return Login(settings, str(choices.get("namespace") or "default"), plugin, impersonation)


def _impersonation(user: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """The client ignores these keys, and would act as the real user."""
    lists = {"Group": user.get("as-groups") or []}
    lists |= {f"Extra-{quote(key, safe='')}": each for key, each in (user.get("as-user-extra") or {}).items()}
    if not all(isinstance(each, list) for each in lists.values()):
        raise ValueError("as-groups, and each value of as-user-extra, must be a list")
    found = [(name, user[key]) for name, key in (("User", "as"), ("Uid", "as-uid")) if user.get(key)]
    found += [(name, value) for name, values in lists.items() for value in values]
    if found and not user.get("as"):
        raise ValueError("as-uid, as-groups and as-user-extra need `as`, which names the user")
    if not all(isinstance(value, str) and value.isprintable() for _, value in found):
        raise ValueError("each value of as, as-uid, as-groups and as-user-extra must be one line of text")
    # HTTP's library writes Latin-1, and the server reads UTF-8.
    return tuple((f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in found)
