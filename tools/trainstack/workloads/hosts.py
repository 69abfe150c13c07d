"""The DNS names that a job's controller gives its pods."""

import re
from dataclasses import dataclass

from trainstack.documents import dig
from trainstack.workloads.model import Job
from trainstack.workloads.trainjob import TrainerJob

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


def hosts_of(job: Job) -> Hosts | None:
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
        obstacle = (
            "" if job.has_peers else "Set completionMode: Indexed, and a headless Service as subdomain."
        )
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
            stems[f"{name}-{pods.name}"] = (
                replicas,
                at_once if isinstance(job, TrainerJob) else given.get("completions", at_once),
            )
    roles = tuple(pods.name for pods in job.pod_sets)
    return Hosts(stems, subdomain, name, roles, obstacle or ("" if stems else "Set completionMode: Indexed."))
