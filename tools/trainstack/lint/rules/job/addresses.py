"""Addresses at which a job's pods are to meet, and that they can't resolve."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainstack.documents import dig
from trainstack.kube.violations import Violation
from trainstack.lint.rules.checks import check, jobs
from trainstack.trainer.commands import Command, Starter
from trainstack.trainer.constants import LAUNCHER, PLAIN
from trainstack.trainer.rendezvous import master_address
from trainstack.workloads.kinds import read_jobs
from trainstack.workloads.model import Job, Pods, Program
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_VARIABLES = ("MASTER_ADDR", "MASTER_ADDRESS", "COORDINATOR_ADDRESS", "RDZV_ENDPOINT", "DMLC_TRACKER_URI")
"""What the name of a variable that holds such an address ends in."""
_FLAGS = ("rdzv-endpoint", "master-addr")
"""torchrun uses the first of these that it is given."""
_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0")
_NAME = re.compile(r"([^.]+)(?:\.([^.]+))?(?:\.([^.]+))?(\.svc(?:\..*)?)?")
"""A host, a subdomain and a namespace."""
_INDEXED = re.compile(r"(.*?)((?:-\d{1,9})+)")


@dataclass(frozen=True, eq=False, repr=False)
class Hosts:
    """`train-workers-0-3.train` has the stem `train-workers`, the indexes 0 and 3, and a subdomain."""

    stems: dict[str, tuple[int, ...]]
    """For each stem, the bound of each index."""
    subdomain: str
    """Empty if each pod has a Service of its own."""
    job: str
    """The name of the job."""
    roles: tuple[str, ...] = ()
    """What the stems end in, whatever the job is called."""
    obstacle: str = ""
    """The remedy, if the pods have no such names after all."""

    @property
    def first(self) -> str:
        """The name of the first pod."""
        stem, bounds = next(iter(self.stems.items()))
        return ".".join(filter(None, (stem + "-0" * len(bounds), self.subdomain)))

    def has(self, hostname: str, subdomain: str) -> bool:
        for stem, bounds in self.stems.items() if subdomain == self.subdomain and not self.obstacle else ():
            match = re.fullmatch(re.escape(stem) + r"-(0|[1-9]\d{0,8})" * len(bounds), hostname)
            if match and all(int(index) < bound for index, bound in zip(match.groups(), bounds, strict=True)):
                return True
        return False

    def resembles(self, hostname: str, subdomain: str) -> bool:
        """Whether one of these pods is meant, and not some other server."""
        if not (match := _INDEXED.fullmatch(hostname)):
            return False
        is_role = any(f"-{match[1]}".endswith(f"-{role}") for role in self.roles)
        is_near = subdomain == self.subdomain if subdomain else hostname.startswith(f"{self.job}-")
        return is_role or is_near or match[1] in self.stems


def _hosts_of(job: Job) -> Hosts | None:
    """None if the names are not known, as under `generateName`."""
    if job.is_runtime or not job.manifest.name or not job.pod_sets:
        return None
    if job.is_job_set:
        return _of_job_set(job)
    name = job.manifest.name
    if job.manifest.kind == "PyTorchJob":
        stems = {f"{name}-{each.name.lower()}": (each.count,) for each in job.pod_sets}
        return Hosts(dict(sorted(stems.items())), "", name, ("master", "worker"))
    if job.manifest.kind == "Job":
        subdomain = job.pod_sets[0].spec.get("subdomain", "")
        remedy = "Set completionMode: Indexed, and a headless Service as subdomain."
        obstacle = "" if job.has_peers else remedy
        return Hosts({name: (job.spec.get("completions", 1),)}, subdomain, name, obstacle=obstacle)
    return None


def _of_job_set(job: Job) -> Hosts:
    name, network = job.manifest.name, job.spec.get("network", {})
    subdomain, obstacle = network.get("subdomain") or name, ""
    if network.get("enableDNSHostnames") is False:
        subdomain = job.pod_sets[0].spec.get("subdomain", "")
        obstacle = "" if subdomain else "Set network.enableDNSHostnames to true."
    stems: dict[str, tuple[int, ...]] = {}
    for entry, pods in zip(job.spec["replicatedJobs"], job.pod_sets, strict=True):
        replicas, given = entry.get("replicas", 1), dig(entry, "template", "spec", default={})
        at_once = pods.count // max(replicas, 1)
        if given.get("completionMode") != "NonIndexed":
            indexes = at_once if isinstance(job, TrainerJob) else given.get("completions", at_once)
            stems[f"{name}-{pods.name}"] = (replicas, indexes)
    roles = tuple(pods.name for pods in job.pod_sets)
    return Hosts(stems, subdomain, name, roles, obstacle or ("" if stems else "Set completionMode: Indexed."))


def _addresses(program: Program) -> Iterator[tuple[str, str | None]]:
    """Each variable or flag that holds one, and its host. That is None if only the pod will know."""
    command = program.command
    written = command.variables_ending(_VARIABLES)
    hosts = {name: _host(command, text) for name, text in written.items()}
    if command.flags and (flag := next((each for each in _FLAGS if each in command.flags), None)):
        host = _host(command, command.flags[flag])
        if host not in hosts.values():
            hosts[f"--{flag}"] = host
    yield from hosts.items()


def _host(command: Command, address: str) -> str | None:
    host = command.expand(address.rpartition("://")[2].partition(":")[0])
    return host and host.lower()


@check(jobs)
def addresses(job: Job) -> Iterator[Violation]:
    trainers_own = master_address(job.joined) if isinstance(job, TrainerJob) else None
    for program in job.programs:
        for source, host in _addresses(program):
            if not host or host == trainers_own or host in _LOOPBACK:
                continue  # See job/master-address and job/rendezvous.
            if fault := _fault(job, program, host) or _no_service(job, program, host):
                is_flag = source.startswith("-")
                place = program.place_of_command(host) if is_flag else program.place_of_variable(source)
                yield place.violation("job/unresolved-address", f"{source} is {host}, {fault}")


def _fault(job: Job, program: Program, host: str) -> str | None:
    hosts = _hosts_of(job)
    if hosts is None:
        return None
    remedy = hosts.obstacle or f"The first pod is {hosts.first}."
    match = _NAME.fullmatch(host)
    if not match or _has_own_names(program):
        return None
    name, subdomain, namespace = match[1], match[2] or "", match[3]
    own_namespace = job.manifest.namespace
    if not hosts.subdomain and not namespace and (match[4] or subdomain == (own_namespace or "default")):
        subdomain, namespace = "", subdomain
    if namespace == "svc" and not hosts.subdomain:
        subdomain, namespace = "", subdomain
    if hosts.has(name, subdomain):
        is_elsewhere = namespace and own_namespace and namespace != own_namespace
        return f"and the job is in the namespace '{own_namespace}'. {remedy}" if is_elsewhere else None
    if not hosts.resembles(name, subdomain) or job.scope.shared(_Servers).have(name, subdomain):
        return None
    return f"a name that no pod of the job has, so the pods never meet. {remedy}"


def _no_service(job: Job, program: Program, host: str) -> str | None:
    """A name without a dot is a Service's. A Job, unlike the other kinds, makes none for its pods."""
    hosts = _hosts_of(job) if job.scope.complete else None
    if hosts is None or _has_own_names(program):
        return None
    servers = job.scope.shared(_Servers)
    name, _, rest = host.partition(".")
    if job.manifest.kind == "Job" and hosts.has(name, rest.partition(".")[0]):
        service, remedy = hosts.subdomain, "Add it, with clusterIP: None."
    elif not rest and name[:1].isalpha() and not servers.have(name, ""):
        service, remedy = name, hosts.obstacle or f"The first pod is {hosts.first}."
    else:
        return None
    return None if service in servers.services else f"and nothing makes the Service '{service}'. {remedy}"


def _has_own_names(program: Program) -> bool:
    return bool(program.pods.spec.get("hostAliases") or dig(program.pods.spec, "dnsConfig", "searches"))


class _Servers:
    """The names that the Services and all the jobs at hand answer to."""

    def __init__(self, scope: Scope) -> None:
        self.services = {each.name for each in scope.existing("Service")}
        self._sets = {each.name for each in scope.existing("StatefulSet")}
        self._hosts: dict[str, list[Hosts]] = {}
        for job in scope.shared(read_jobs):
            if (hosts := _hosts_of(job)) is None:
                continue
            if job.is_job_set:
                self.services.add(hosts.subdomain)
            for stem in hosts.stems:
                self._hosts.setdefault(stem, []).append(hosts)

    def have(self, name: str, subdomain: str) -> bool:
        stems = (name.rsplit("-", indexes)[0] for indexes in (1, 2))
        owners = (hosts for stem in stems for hosts in self._hosts.get(stem, ()))
        is_served = name in self.services or name.rpartition("-")[0] in self._sets
        return is_served or any(hosts.has(name, subdomain) for hosts in owners)


@check(jobs)
def cluster_dns(job: Job) -> Iterator[Violation]:
    for pods in job.pod_sets:
        policy, on_host = pods.spec.get("dnsPolicy") or "ClusterFirst", pods.spec.get("hostNetwork")
        if policy != "Default" and not (on_host and policy == "ClusterFirst"):
            continue
        if pods.spec.get("dnsConfig") or not _looks_up_peers(job, pods):
            continue
        cause = "hostNetwork and the default dnsPolicy" if policy == "ClusterFirst" else "dnsPolicy: Default"
        message = (
            f"With {cause}, the pods of '{pods.name}' ask the node's resolver, which doesn't know their "
            f"peers' names. Set dnsPolicy: {'ClusterFirstWithHostNet' if on_host else 'ClusterFirst'}."
        )
        field = "dnsPolicy" if policy == "Default" else "hostNetwork"
        yield pods.place("spec", field).violation("job/no-cluster-dns", message)


def _looks_up_peers(job: Job, pods: Pods) -> bool:
    several = sum(each.count for each in job.pod_sets) > 1
    programs = [program for program in job.programs if program.pods is pods]
    if isinstance(job, TrainerJob) and job.joined.runtime.policy != PLAIN:
        # Even on one node, torchrun looks its own pod up.
        has_torchrun = any(each.command.start.starter == Starter.TORCHRUN for each in programs)
        needs_names = several or job.is_runtime or has_torchrun
        return needs_names and (pods.name == LAUNCHER or bool(pods.workers))
    if job.manifest.kind == "PyTorchJob":
        return several and not any("MASTER_ADDR" in program.command.variables for program in programs)
    if job.manifest.group == "ray.io":
        return pods.name != "head"
    hosts = (host for program in programs for _, host in _addresses(program))
    names_a_peer = any(host is None or not re.fullmatch(r"[\d.]*|localhost", host) for host in hosts)
    return job.has_peers and several and (names_a_peer or "coordinator" in job.spec)
