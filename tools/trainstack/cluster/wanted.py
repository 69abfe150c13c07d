"""What a bundle on disk wants a cluster to hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainstack.bundlefile.index import BundleIndex, Release, read_index
from trainstack.bundlefile.roles import Role
from trainstack.documents import dig, read_file
from trainstack.documents.secrets import secrets_in
from trainstack.helm.chart import Chart
from trainstack.helm.hooks import hook_of
from trainstack.helm.kinds import cluster_scoped
from trainstack.helm.loading import load_chart
from trainstack.helm.static import dynamic_templates, static_objects
from trainstack.helm.templates.mask import masked_objects
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.schemas import SchemaSet
from trainstack.trainer.constants import CLUSTER_RUNTIME, RUNTIME_KINDS
from trainstack.trainer.model import pod_specs
from trainstack.trainer.schemas import schema_set
from trainstack.trainer.versions import closest, notes_on


@dataclass(frozen=True)
class Wanted:
    """`charts` are the bundle's own, and `values` those of upstream charts, each by release."""

    index: BundleIndex
    charts: Mapping[Release, Chart]
    values: Mapping[Release, dict[str, Any]]
    objects: tuple[tuple[Release, Manifest], ...]
    """The lasting objects that are known without rendering."""

    @cached_property
    def schemas(self) -> SchemaSet:
        return schema_set(closest(self.index.trainer_version))

    @cached_property
    def runtimes(self) -> list[Manifest]:
        return [manifest for _, manifest in self.objects if manifest.kind in RUNTIME_KINDS]

    def runtimes_by_namespace(self) -> dict[str, list[Manifest]]:
        """What jobs in each namespace run on. Its own runtime stands for the cluster's of that name."""
        shared = {each.name: each for each in self.runtimes if each.kind == CLUSTER_RUNTIME}
        found = {namespace: dict(shared) for namespace in self.index.workload_namespaces}
        for each in self.runtimes:
            if each.kind != CLUSTER_RUNTIME:
                found.setdefault(each.namespace, {})[each.name] = each
        return {namespace: list(runtimes.values()) for namespace, runtimes in found.items()}

    def makes(self, kind: str, name: str, namespace: str = "") -> bool:
        """Whether one of the bundle's own charts has the object, or a Go template that may make it."""
        return (kind, name, namespace) in self._made or (kind, name, "") in self._made

    @cached_property
    def _made(self) -> set[tuple[str, str, str]]:
        """Each object's kind, name and namespace. That is empty for one that has none, or may be in any."""
        manifests = [manifest for _, manifest in self.objects]
        shared = cluster_scoped(manifests)
        made = {(each.kind, each.name, "" if each.kind in shared else each.namespace) for each in manifests}
        for release, chart in self.charts.items():
            for name in (*self.templates(release), *chart.names("files")):
                made.update((each.kind, each.name, "") for each in masked_objects(chart.text(name), name)[0])
        return made

    @property
    def trainer(self) -> Release | None:
        """The release that holds Trainer's chart."""
        return self.index.release_for(Role.TRAINER)

    @property
    def trainer_values(self) -> dict[str, Any]:
        """The values of Trainer's chart. A single chart keeps them under that subchart's name."""
        if not (release := self.trainer):
            return {}
        if release in self.charts:
            return as_map(self.charts[release].defaults.get(release.chart_name))
        return self.values.get(release, {})

    @property
    def installs_jobset(self) -> bool:
        return bool(dig(self.trainer_values, "jobset", "install", default=True))

    @property
    def notes(self) -> tuple[str, ...]:
        return notes_on(self.index.trainer_version)

    def secrets(self) -> list[str]:
        values = [*self.values.values(), *(chart.defaults for chart in self.charts.values())]
        return secrets_in([*(_quotable(manifest) for _, manifest in self.objects), *values])

    def templates(self, release: Release) -> list[str]:
        """The templates of one of the bundle's charts that only Helm can render."""
        return dynamic_templates(self.charts[release]) if release in self.charts else []


def read_wanted(folder: Path) -> Wanted:
    index = read_index(folder)
    charts = {each: load_chart(folder / each.path) for each in index.releases if each.path}
    values = {
        each: as_map(dig([document.data for document in read_file(folder / each.values)], 0))
        for each in index.releases
        if each.values
    }
    objects = tuple(
        (release, manifest)
        for release, chart in charts.items()
        for manifest in static_objects(chart, release.namespace)
        if manifest.name and not manifest.preinstalled and hook_of(manifest) is None
    )
    return Wanted(index, charts, values, objects)


def wants_gpus(index: BundleIndex) -> bool:
    gpus = index.machine.gpus
    return bool(gpus or (gpus is None and index.criteria.get("accelerator")))


def _quotable(manifest: Manifest) -> object:
    """Without the files that it carries, such as scripts, whose words are ours too."""
    if manifest.kind in RUNTIME_KINDS:
        return pod_specs(manifest.data)
    if manifest.kind == "ConfigMap":
        return {key: text for key, text in as_map(manifest.data.get("data")).items() if "." not in key}
    return manifest.data
