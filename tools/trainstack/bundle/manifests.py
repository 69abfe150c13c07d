"""Turns a component's manifest files into the templates of a plain chart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from trainstack.bundle.teams import ForTeams
from trainstack.bundlefile.deployers import deployer_named
from trainstack.bundlefile.roles import Role
from trainstack.documents import (
    Location,
    TrainstackError,
    YamlError,
    did_you_mean,
    dig,
    dump,
    parse,
    spelling,
)
from trainstack.documents.writer import dump_shared
from trainstack.helm.templates.mask import masked_objects
from trainstack.kube.manifest import as_map, flatten
from trainstack.kueue.constants import KUEUE
from trainstack.kueue.runtimes import drops_grace_period
from trainstack.recipe.folders import File
from trainstack.recipe.model import Component, ManifestFile, Recipe
from trainstack.trainer.constants import CLUSTER_RUNTIME, FLUX_SCRIPTS, RUNTIME_KINDS
from trainstack.trainer.versions import Behaviour, closest

# Sprig's `default` also replaces false and 0, which AICR's keeps.
_AICR_DEFAULT = re.compile(r"\(([$.][\w.]*) \| default (true|[0-9]+)\)")

# A chart's template by file name: its text, and the catalog file that it came from.
Templates = dict[str, tuple[str, File]]


class Manifests:
    """Renders the manifests of one recipe, and gathers what that turns up."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._seen_runtimes: set[str] = set()
        self.cluster_runtimes: list[str] = []
        self.has_flux_runtime = False
        self.notices: list[str] = []
        self._static_runtimes: list[dict[str, Any]] = []
        self._for_teams = ForTeams(recipe, self._static_runtimes)
        self._context = {**_context(recipe), "forTeams": self._for_teams}

    def templates(
        self, component: Component, files: Sequence[ManifestFile], release: Mapping[str, str]
    ) -> Templates:
        """A static file for each object that Jinja renders. Other manifests go to Helm as they are."""
        templates: Templates = {}
        takes_settings = component.role is Role.RUNTIMES and self._recipe.catalog.settings_schema(
            component.name
        )
        if files and takes_settings:
            from trainstack.bundle.runtimes.check import check_mounts, check_settings

            check_settings(component)
        for _, file in files:
            if is_jinja(file):
                for data in self._objects(component, file, release):
                    if self._keep(data):
                        if takes_settings and data["kind"] in RUNTIME_KINDS:
                            check_mounts(component, data)
                        name = _file_name(component, data)
                        templates[_free_name(name, templates)] = (as_static_template(data), file)
            elif self._keep_whole(file):
                text = self._from_aicr(file, files) if file.dialect.renders_manifests else file.text
                templates[_free_name(file.path.name, templates)] = (text, file)
        return templates

    def helm_values(self, component: Component) -> Mapping[str, Any]:
        """What the manifests that Helm renders can read."""
        if component.role is Role.TEAM_NAMESPACES:
            return {**component.values, "podSecurity": self._for_teams.chosen_pod_security}
        return component.values

    def examples(self, component: Component) -> Templates:
        """The example objects, except for jobs whose runtime was dropped."""
        examples: Templates = {}
        release = {"name": component.name, "namespace": component.namespace}
        for _, file in component.examples:
            for data in self._objects(component, file, release):
                runtime = dig(data, "spec", "runtimeRef", "name")
                if runtime not in self._recipe.options.drop_runtimes:
                    name = f"{runtime or dig(data, 'metadata', 'name', default=data['kind'])}.yaml"
                    examples[_free_name(name, examples)] = (dump(self._for_teams.placed(data)), file)
        return examples

    def check_drops(self) -> None:
        """A shared file may drop a runtime that only other recipes have."""
        recipe = self._recipe
        runtimes = recipe.component_for(Role.RUNTIMES)
        for name in recipe.options.drop_runtimes:
            is_elsewhere = not runtimes or name in as_map(runtimes.values.get("runtimes"))
            if name not in self._seen_runtimes and not (is_elsewhere and name in recipe.shared_drops):
                remedy = did_you_mean(name, self._seen_runtimes, listing="This recipe has")
                where = recipe.place_of("dropRuntimes", name)
                raise TrainstackError(f"there is no runtime '{name}' to drop", where, remedy)

    def _keep(self, data: Mapping[str, Any], *, certain: bool = True) -> bool:
        if data.get("kind") not in RUNTIME_KINDS:
            return True
        name = spelling(dig(data, "metadata", "name"))
        self._seen_runtimes.add(name)
        if name in self._recipe.options.drop_runtimes:
            return False
        if certain and data["kind"] == CLUSTER_RUNTIME:
            self.cluster_runtimes.append(name)
            self._static_runtimes.append(dict(data))
        self.has_flux_runtime = self.has_flux_runtime or _runs_flux(data)
        return True

    def _keep_whole(self, file: File) -> bool:
        if "TrainingRuntime" not in file.text:
            return True
        objects, _ = masked_objects(file.text, str(file.path))
        kept = {self._keep(each.data, certain="{{" not in file.text) for each in objects}
        if len(kept) > 1:
            cause = "a dropped runtime shares this file with other objects"
            raise TrainstackError(cause, Location(str(file.path)), "Split the file, or name it *.j2.")
        return kept != {False}

    def _from_aicr(self, file: File, siblings: Sequence[ManifestFile]) -> str:
        text = _AICR_DEFAULT.sub(r'(ternary \2 \1 (has (toString \1) (list "" "<nil>")))', file.text)
        if "helm.sh/hook" not in text:
            return text
        from trainstack.helm.unhook import drop_lasting_hooks

        beside = [each.text for _, each in siblings if each is not file]
        text, dropped = drop_lasting_hooks(text, str(file.path), beside)
        self.notices += [
            f"Dropped the Helm hook annotations of {each} in {file.label}: it is a plain object here."
            for each in dropped
        ]
        return text

    def _objects(
        self, component: Component, file: File, release: Mapping[str, str]
    ) -> Iterator[dict[str, Any]]:
        text = file.text
        if is_jinja(file):
            from trainstack.bundle.templates import render

            context = {**self._context, "values": component.values, "release": release}
            text, notices = render(self._recipe.catalog, file, context)
            self.notices += notices
        try:
            documents = parse(text, str(file.path))
        except YamlError as error:
            assert error.location
            line = error.location.line or 1
            written = "".join(text.splitlines()[line - 1 : line]).strip()[:120]
            where = Location(str(file.path), source_line(file, written))
            cause = f"line {line} of its output, '{written}': {error.cause}"
            raise TrainstackError(cause, where, "Pass values through the `json` filter.") from None
        for _, data in (each for document in documents for each in flatten(document.data)):
            if not isinstance(dig(data, "kind"), str):
                cause = "its output has a document without a kind"
                raise TrainstackError(cause, Location(str(file.path)), "Each must be a Kubernetes object.")
            yield data


def is_jinja(file: File) -> bool:
    return file.path.suffix == ".j2"


def source_line(file: File, rendered: str) -> int | None:
    """The line of a Jinja template that most likely wrote a line of output: the same one, or its key's."""
    lines = [line.strip().lstrip("- ").replace('"', "").replace("'", "") for line in file.text.splitlines()]
    wanted = rendered.strip().lstrip("- ").replace('"', "").replace("'", "")
    key = wanted.partition(":")[0] + ":"
    same = [at for at, line in enumerate(lines, 1) if line == wanted]
    return next(iter(same or [at for at, line in enumerate(lines, 1) if key in line]), None)


def _runs_flux(runtime: Mapping[str, Any]) -> bool:
    """By Trainer's policy, or by our scripts."""
    return "flux" in as_map(dig(runtime, "spec", "mlPolicy")) or FLUX_SCRIPTS in str(runtime)


def _context(recipe: Recipe) -> dict[str, Any]:
    """What every template of a recipe can read."""
    return {
        "criteria": recipe.criteria,
        "components": {
            each.name: {"version": each.version, "namespace": each.namespace, "values": each.values}
            for each in recipe.components
        },
        "gpuResource": recipe.machine.gpu_resource,
        "gpusPerNode": recipe.machine.gpus,
        "workloadNamespaces": list(recipe.job_namespaces),
        "teams": {each.name: each for each in recipe.teams},
        "trainerMergesResources": closest(recipe.trainer_version).has(Behaviour.MERGES_RESOURCES),
        "installsTrainer": recipe.component_for(Role.TRAINER) in recipe.installed,
        "runsHelm": deployer_named(recipe.options.deployer).runs_helm,
        "queueDropsGracePeriod": any(
            drops_grace_period(each.version) for each in recipe.components if each.name == KUEUE
        ),
        "droppedRuntimes": list(recipe.options.drop_runtimes),
    }


def as_static_template(data: Mapping[str, Any]) -> str:
    """YAML that Helm's template engine gives back unchanged. It would run `{{`, and erase `<no value>`."""
    return dump_shared(data).replace("{{", '{{ "{{" }}').replace("<no value>", r"\x3cno value>")


def _file_name(component: Component, data: Mapping[str, Any]) -> str:
    """Every team has objects of the same names, so theirs start with the namespace."""
    namespace = dig(data, "metadata", "namespace") if component.role is Role.TEAMS else None
    name = f"{data['kind']}-{dig(data, 'metadata', 'name', default='')}.yaml"
    return f"{namespace}.{name}" if namespace else name


def _free_name(wanted: str, taken: Mapping[str, object]) -> str:
    """Helm installs nothing from a file whose name starts with `_` or a dot. Only `_*.tpl` means that."""
    hiding = "." if wanted.endswith(".tpl") else "._"
    path = PurePosixPath(re.sub(r"[^-a-z0-9_.]", "-", wanted.lower()).lstrip(hiding) or "manifest")
    stem = path.stem[:120]
    names = (f"{stem}{f'-{count}' if count > 1 else ''}{path.suffix}" for count in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
