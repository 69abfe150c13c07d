"""The old names of a job's pods. One is changed only where it is certainly an address.

Anywhere else it may be a folder, a bucket or the host name to compare with. It stays there, with a warning.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import JOBSET_NAME_LABEL
from trainstack.trainer.pods import command_line
from trainstack.workloads import kubeflow
from trainstack.workloads.convert.roles import NAMESPACE_VARIABLE, ReplicaRole
from trainstack.workloads.convert.source import OldJob

HostOf = Callable[[str, int], str | None]
"""The new address of a role's pod, by its index. None if there is no such pod."""

RENDEZVOUS_FLAG = r"""rdzv[-_]endpoint(?:=|[\s\\]+)["']?"""

_OLD_LABELS = "training.kubeflow.org/"
_NAMES_OF_OTHER_THINGS = ("name", "image", "valueFrom", "envFrom", "ports", "resources", "volumeMounts")
_CONTEXT = 200
"""How many characters before a name can say what it is."""
_BEFORE_AN_ADDRESS = re.compile(
    r"""(?: \b(?:tcp|https?|grpcs?|wss?|ssh)://
        | (?i: master[-_]addr(?:ess)? | main[-_]process[-_]ip | coordinator[-_]address | rdzv[-_]endpoint )
          (?:=|[\s\\]+) ["']? (?:\$\{\w+:?-)?
        | (?:^|\s) (?:-H|--?host) (?:=|[\s\\]+) ["']? (?:\S+,)?
        | (?:^|[\s;&|(/]) (?:nslookup|ping|nc|telnet|getent\ a?hosts) (?:\ -\w+(?:\ \d+)?)*\ ["']?
        | (?:^|[\s;&|(/]) ssh (?:\ -p\ \d+)?\ ["']?
    ) (?:\w+@)? \Z""",
    re.VERBOSE,
)
_IN_A_PATH = re.compile(r"(?:(?<!:/)/|\.|\b(?:s3a?|gs|hf|file)://)\Z")
_DOMAIN = re.compile(r"\.((?:[\w-]|\$\{\w+\}|\$\(\w+\)|\$\w)+)(\.svc(?![\w-])(?:\.[a-z0-9-]+)*)?")
_PORT = re.compile(r":(?:[0-9]{1,5}(?![\w.-])|\$[({]?\w*PORT)")
_SCRIPT = re.compile(r"\.(?:sh|bash|py)\b")


class Addresses:
    """Follows the references of one job's pods to each other."""

    def __init__(self, source: OldJob, host_of: HostOf) -> None:
        self._source, self._host_of = source, host_of
        self._before_endpoint = ""
        """`|NAME=` for each variable that the container at hand uses as its rendezvous endpoint."""
        job = re.escape(source.manifest.name) or "(?!)"
        is_mpi = source.manifest.kind == kubeflow.MPI_JOB
        pod = r"(?:(worker)-([0-9]{1,9})|launcher)" if is_mpi else r"(master|worker)-([0-9]{1,9})"
        subdomain = rf"(?:\.{job}(?![\w-]))?" if is_mpi else ""
        # In `${LEADER:-train-worker-0}` the dash is the shell's.
        start = rf"(?:(?<![\w-])|(?<=:-)){job}-"
        self._old_name = re.compile(rf"{start}{pod}(?![\w-]){subdomain}")
        self._pieced_together = re.compile(
            rf"{start}(?:(?:master|worker)-(?![\w-])|[$%{{][\w{{}}()]*-[0-9$%{{])"
            r"|(?:[})*]|\$\w+|%s)-(?:master|worker)-[0-9$%{*]"
        )

    def follow(self, role: ReplicaRole) -> None:
        """Give the role's pod the new addresses and labels, and name what may still mean the old ones."""
        for path, container in role.containers():
            self._before_endpoint = "".join(rf"|\b{each}=" for each in endpoint_variables(container))
            for field in [each for each in container if each not in _NAMES_OF_OTHER_THINGS]:
                container[field] = self._renamed(container[field], (*path, field))
            self._doubt_own_name(container, path)
            if any(map(self._pieced_together.search, _texts_in(container))):
                message = "It puts together the old names of the job's pods. Change that by hand."
                self._source.lose(role.path, message)
        template = (*role.path, "template")
        self._doubt_mentions(role.metadata.get("annotations"), (*template, "metadata", "annotations"))
        for field in ("hostAliases", "dnsConfig"):
            self._doubt_mentions(role.pod.get(field), (*template, "spec", field))
        self._follow_labels(role)

    def doubt_other_objects(self) -> None:
        """A ConfigMap may hold the job's script, and a Service may select its pods."""
        source = self._source
        for other in source.neighbours("ConfigMap"):
            if any(self._mentions(other.data.get("data"))):
                message = f"{other.title} has the old name of one of its pods. Change that by hand."
                source.lose(("spec",), message)
        for other in source.neighbours("Service"):
            if dig(other.data, "spec", "selector", f"{_OLD_LABELS}job-name") == source.manifest.name:
                cause = f"{other.title} selects its pods by labels that the new ones lack"
                source.lose(("spec",), f"{cause}. Select by {JOBSET_NAME_LABEL}.")

    def in_full(self, address: str, path: FieldPath) -> str:
        """The spelling that a pod's /etc/hosts has.

        torchrun asks once whether the rendezvous endpoint is its own host. If DNS doesn't know the pod
        by then, nobody hosts the rendezvous.
        """
        message = "The rendezvous host has its full name, which takes the cluster's domain for cluster.local."
        self._source.note(path, message)
        return f"{address}.{self._source.manifest.namespace or f'$({NAMESPACE_VARIABLE})'}.svc.cluster.local"

    def _renamed(self, value: Any, path: FieldPath, before: str = "") -> Any:
        """`before` is what a reader sees ahead of a text: the earlier words, or the variable's name."""
        if isinstance(value, str):
            return self.in_text(value, path, before)
        if isinstance(value, list):
            words = [each if isinstance(each, str) else "" for each in value]
            return [
                self._renamed(each, (*path, at), " ".join([*words[max(at - 8, 0) : at], ""]))
                for at, each in enumerate(value)
            ]
        if isinstance(value, dict):
            return {
                key: each
                if key in _NAMES_OF_OTHER_THINGS
                else self._renamed(each, (*path, key), f"{value.get('name')}=" if key == "value" else "")
                for key, each in value.items()
            }
        return value

    def in_text(self, text: str, path: FieldPath, before: str = "") -> str:
        """The text with the new addresses."""
        whole = before + text

        def new_name(match: re.Match[str]) -> str:
            start, end = len(before) + match.start(), match.end()
            return self._new_name(match, path, whole[max(start - _CONTEXT, 0) : start], text[end:][:_CONTEXT])

        return self._old_name.sub(new_name, text)

    def _new_name(self, match: re.Match[str], path: FieldPath, before: str, after: str) -> str:
        source, old = self._source, match[0]
        new = self._host_of((match[1] or kubeflow.LAUNCHER).capitalize(), int(match[2] or 0))
        if _SCRIPT.match(after) or (path[-2:] == ("command", 0) and match.end() == len(match.string)):
            source.note(path, f"{old} stays, as here it is the name of a program and not of the pod.")
        elif new is None:
            source.lose(path, f"{old} stays, as the job has no such pod. Check what it means.")
        elif not self._is_address(path, before, after):
            source.lose(
                path,
                f"{old} stays, as it may not be an address here. If it means that pod: "
                f"its address is now {new}, and its host name is {new.partition('.')[0]}.",
            )
        else:
            source.note(path, f"The address {old} is now {new}.")
            is_endpoint = path[-1] == "rdzvHost" or re.search(
                rf"(?i)(?:{RENDEZVOUS_FLAG}{self._before_endpoint})\Z", before
            )
            return self.in_full(new, path) if is_endpoint and not after.startswith(".") else new
        return old

    def _is_address(self, path: FieldPath, before: str, after: str) -> bool:
        if _IN_A_PATH.search(before):
            return False
        if domain := _DOMAIN.match(after):
            own, written = self._source.manifest.namespace, domain[1]
            if domain[2]:
                return not own or own == written or "$" in own + written
            if written != (own or "default"):
                return False
            after = after[domain.end() :]
        is_host_field = path[-1] in ("host", "rdzvHost")
        return bool(is_host_field or _PORT.match(after) or _BEFORE_AN_ADDRESS.search(before))

    def _mentions(self, value: Any) -> Iterator[str]:
        for text in _texts_in(value):
            yield from (each[0] for each in self._old_name.finditer(text))

    def _doubt_mentions(self, value: Any, path: FieldPath) -> None:
        for old in self._mentions(value):
            self._source.lose(path, f"{old} stays, but no pod has that name now. Check what it means.")

    def _doubt_own_name(self, container: Object, path: FieldPath) -> None:
        """A pod's name was its host name, and both told its role and its index."""
        of_pod = [
            re.escape(each["name"])
            for each in container.get("env", ())
            if dig(each, "valueFrom", "fieldRef", "fieldPath") == "metadata.name"
        ]
        names = "|".join(["HOSTNAME", *of_pod])
        own = rf"""["']?(?:\$[({{]?(?:{names})\b[)}}]?|(?:\$\(|`)hostname(?: -\w)?[)`])["']?"""
        is_read = re.compile(
            rf"\$\{{(?:{names})(?:[#%/]|:[ (0-9])|\bhostname(?: -\w)? *\|(?!\|)|{own} *\|(?!\|| *tee\b)"
            rf"|{own} +(?:[=!]=?|=~) | (?:[=!]=?|=~) +{own} *\]|\bcase {own}|<<< *{own}"
        )
        if any(map(is_read.search, _texts_in(container))):
            message = "It compares or takes apart its pod's name, which has another form now."
            self._source.lose(path, f"{message} Use the rank that the launcher sets.")
        for at, mount in enumerate(container.get("volumeMounts", ())):
            if re.search(rf"\$\((?:{names})\)", mount.get("subPathExpr", "")):
                message = "The folder is named after the pod, which now gets a new name at each restart."
                self._source.lose((*path, "volumeMounts", at, "subPathExpr"), message)

    def _follow_labels(self, role: ReplicaRole) -> None:
        old, path = f"{_OLD_LABELS}job-name", (*role.path, "template")
        if any(old in text for text in _texts_in(role.pod)):
            self._source.note(path, f"{JOBSET_NAME_LABEL} takes the place of the label {old}.")
            role.pod = _each_text(role.pod, lambda text: text.replace(old, JOBSET_NAME_LABEL))
        for label in sorted(set(re.findall(rf"{_OLD_LABELS}[a-z-]+", repr(role.pod)))):
            self._source.lose(path, f"It refers to the label {label}, which the new pods lack.")


def endpoint_variables(container: Object) -> list[str]:
    """Those from which its command takes torchrun's rendezvous endpoint."""
    return re.findall(rf"{RENDEZVOUS_FLAG}\$[({{]?(\w+)", " ".join(command_line(container)))


def _texts_in(value: Any) -> Iterator[str]:
    """Every text, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every text changed, keys included."""
    if isinstance(value, dict):
        return {change(key): _each_text(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
