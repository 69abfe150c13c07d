"""Building the kustomizations that the inputs are a part of, and what to do with those that can't be built.

A base is checked through the overlays that use it, since it may be incomplete by itself.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from trainstack.documents import Document, Location, YamlError, dig, dump, scan
from trainstack.documents.programs import run_program
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.kube.violations import Violation
from trainstack.lint.inputs.discovery import Permission
from trainstack.lint.inputs.files import fault, items_in, sentence
from trainstack.lint.inputs.kustomize.trace import BuildTracer
from trainstack.lint.inputs.kustomize.tree import Kustomization, documents_in, load, text_of
from trainstack.lint.inputs.plain import read_files
from trainstack.lint.model import Installation, Unchecked
from trainstack.lint.reading import Item, Reading

_BUILDERS = {"kustomize": "build", "kubectl": "kustomize"}
_LEFT = "Its patches are unchecked, and so is whatever they could add to its objects"
_UNUSED_PATCH = "a patch that no kustomization applies"
_COMMENTED_OUT = "its kustomization has it commented out, so what a build could add to it is unchecked"
_ORIGIN = "config.kubernetes.io/origin"
_FLAGS = {
    Permission.HELM: ("--enable-helm",),
    Permission.PLUGINS: ("--enable-alpha-plugins", "--enable-exec"),
    Permission.OUTSIDE_FILES: ("--load-restrictor=LoadRestrictionsNone",),
}


class _BuildError(Exception):
    """Why kustomize can't build a folder."""


class BuildReader:
    """Reads the builds that some files are a part of, then the other files as they are."""

    def __init__(self, files: Mapping[Path, bool], allowed: Collection[Permission]) -> None:
        self._files = files
        self._allowed = allowed
        self._given = {Path(os.path.realpath(path)): path for path in files}
        """The inputs, by their real paths."""
        self._texts: dict[str, str] = {}
        """Those of the files that a finding may quote: kustomizations, patches and the objects' origins."""
        self._documents = cache(self._parse)
        self._built: set[Path] = set()
        self._unbuilt: dict[Path, bool] = {}
        """The resources of what can't be built, and whether each may be incomplete."""

    def read(self, kustomizations: list[Path]) -> Reading:
        """`kustomizations` are those in and above the files' folders."""
        loaded: dict[Path, Kustomization] = {}
        given, nearby = self._given, [load(file, loaded) for file in kustomizations]
        parts = {part for node in nearby for each in node.tree() for part in each.parts}
        used = [each for each in nearby if self._is_wanted(each) or given.keys() & each.resources]
        readings = list(map(self._read_root, _roots([each for each in used if each.file not in parts])))
        resources = self._built | self._unbuilt.keys()
        taken = resources | parts | {Path(os.path.realpath(each.file)) for each in nearby}
        patches, plain, gaps = parts - resources, {}, []
        for real, path in given.items():
            if real in taken:
                continue
            # Each kustomization above the file, with the path by which it would name the file.
            above = (each for each in nearby if each.file.parent in real.parents)
            names = {each: real.relative_to(each.file.parent).as_posix() for each in above}
            # Kubebuilder's projects, for one, keep patches that their kustomization does not list.
            if re.search(r"(?<![a-z])patch", min(names.values(), key=len, default="").lower()):
                patches.add(real)
                gaps.append(Unchecked(Location(str(path)), _UNUSED_PATCH))
            elif any(re.search(rf"(?m)#.*[\s/]{re.escape(names[each])}\s*$", each.text) for each in names):
                self._unbuilt[real] = True
                gaps.append(Unchecked(Location(str(path)), _COMMENTED_OUT))
            else:
                plain[path] = self._files[path]
        readings += (Reading(results=tuple(gaps), texts=self._texts), *self._read_unbuilt())
        readings.append(read_files(plain, editable=True, placeholders=True))
        return replace(Reading.join(readings), patches=tuple(given[real] for real in given.keys() & patches))

    def _is_wanted(self, node: Kustomization) -> bool:
        """Whether an input has a say in all of its objects, as against being the source of a few."""
        return any(Path(os.path.realpath(each)) in self._given for each in (node.file, *node.parts))

    def _read_root(self, root: Kustomization) -> Reading:
        tree = root.tree()
        is_whole = any(map(self._is_wanted, tree))
        resources = [file for each in tree for file in each.resources if is_whole or file in self._given]
        for file in {*(each.file for each in tree), *(patch.file for each in tree for patch in each.patches)}:
            self._text(file)
        built = self._build(root, Location(self._name(root.file)), is_whole=is_whole)
        if isinstance(built, Reading):
            self._built.update(resources)
            return built
        may_change = root.is_component or any(each.changes_objects for each in tree)
        for file in filter(os.path.isfile, resources):
            self._unbuilt[file] = self._unbuilt.get(file, False) or may_change
        return Reading(results=(built,))

    def _build(
        self, root: Kustomization, where: Location, *, is_whole: bool
    ) -> Reading | Violation | Unchecked:
        """The build's objects, or the reason that there is no build."""
        if obstacle := self._obstacle(root):
            return Unchecked(where, f"{obstacle}. {_LEFT}")
        commands = [(program, verb) for name, verb in _BUILDERS.items() if (program := shutil.which(name))]
        if not commands:
            return Unchecked(where, f"not built, as neither kustomize nor kubectl is on PATH. {_LEFT}")
        try:
            objects = _run(commands[0], root.file.parent, self._allowed, where)
        except YamlError as limit:
            return fault(limit)
        except _BuildError as error:
            return Reading() if "kustomization.yaml is empty" in str(error) else _failure(where, str(error))
        tracer = BuildTracer(root, self._documents)
        checked: list[Item] = []
        others: list[Item] = []
        for data, origin in objects:
            items = checked if is_whole or origin in self._given else others
            if origin is None:
                items += items_in(data, lambda path: where, where.file)
            else:
                self._text(origin)
                locate = partial(tracer.locate, data, origin, Location(self._name(origin)))
                items += items_in(data, locate, self._name(origin), editable=origin in self._given)
        folder = os.path.dirname(where.file) or "."
        beside = tuple(each for each in others if isinstance(each, Manifest))
        variant = f"in the build of {folder}"
        release = Installation(folder, where, by_helm=False, beside=beside, variant=variant)
        reading = Reading.of(release, checked)
        return replace(reading, templated=reading.manifests)

    def _obstacle(self, root: Kustomization) -> str | None:
        for demand in (demand for each in root.tree() for demand in each.demands):
            if demand.permission not in self._allowed:
                place = self._documents(demand.file)[0].locate(demand.path)
                flag = f"--kustomize-allow {demand.permission}"
                return f"not built, as it takes in {demand.what} (at {place}), which needs {flag}"
        return "a component that no kustomization among the inputs uses" if root.is_component else None

    def _read_unbuilt(self) -> Iterator[Reading]:
        """The resources that no build has taken in, as plain files."""
        for is_incomplete, is_given in product((True, False), repeat=2):
            files = {
                Path(self._name(file)): False
                for file, own in self._unbuilt.items()
                if own == is_incomplete and (file in self._given) == is_given and file not in self._built
            }
            reading = read_files(files, editable=is_given, placeholders=True)
            yield replace(reading, incomplete=reading.manifests) if is_incomplete else reading

    def _text(self, file: Path) -> str:
        name = self._name(file)
        if name not in self._texts:
            self._texts[name] = text_of(file)
        return self._texts[name]

    def _parse(self, file: Path) -> list[Document]:
        return documents_in(self._text(file), self._name(file))

    def _name(self, file: Path) -> str:
        """What the report calls a file: the input's own spelling, else a path of the same sort."""
        if file in self._given:
            return str(self._given[file])
        return str(file) if next(iter(self._files)).is_absolute() else os.path.relpath(file)


def _failure(where: Location, error: str) -> Violation:
    message = sentence(f"kustomize can't build it: {error.replace(f'{Path.cwd()}{os.sep}', '')}")
    if "is not in or below" in error:
        message += f" If your deployment allows that, add --kustomize-allow {Permission.OUTSIDE_FILES}."
    return Violation("release/build-failed", (), message, subject=where)


def _roots(nodes: list[Kustomization]) -> list[Kustomization]:
    """Those that no other takes in. Of a circle, which kustomize refuses, all are roots."""
    trees = {node: set(node.tree()) for node in nodes}
    bases = {base for node, tree in trees.items() for base in tree & trees.keys() if node not in trees[base]}
    return [node for node in nodes if node not in bases]


def _run(
    command: tuple[str, str], folder: Path, allowed: Collection[Permission], about: Location
) -> list[tuple[Object, Path | None]]:
    """The objects that the folder builds, each with the local file that it came from, if any.

    It is built as the base of a kustomization that asks for origins. Nothing is written to it.
    """
    program, subcommand = command
    flags = [flag for each in sorted(allowed) for flag in _FLAGS.get(each, ())]
    if subcommand == "kustomize" and "--enable-exec" in flags:
        flags.remove("--enable-exec")  # kubectl lacks it.
    # The caller has looked for addresses. This stops a clone that it did not foresee.
    env = {} if Permission.REMOTE in allowed else {"GIT_ALLOW_PROTOCOL": "none"}
    with tempfile.TemporaryDirectory(prefix="trainstack-") as name:
        scratch = Path(name).resolve()
        base = os.path.relpath(folder, scratch)
        wrapper = {"resources": [base], "buildMetadata": ["originAnnotations"]}
        (scratch / "kustomization.yaml").write_text(dump(wrapper), encoding="utf-8")
        outcome = run_program(program, [subcommand, scratch, *flags], env=env, about=about)
    if outcome.code:
        raise _BuildError(_cause(outcome.stderr) or f"it exited with status {outcome.code}")
    objects = []
    for item in scan(outcome.stdout, about.file):
        if not isinstance(item, Document):
            raise _BuildError(f"its output can't be read: {item.cause}")
        objects.append((item.data, _take_origin(item.data, scratch)))
    return objects


def _take_origin(data: Any, scratch: Path) -> Path | None:
    annotations = as_map(dig(data, "metadata", "annotations"))
    if _ORIGIN not in annotations:
        return None
    document = next(scan(str(annotations.pop(_ORIGIN)), ""), None)
    if not annotations:
        del data["metadata"]["annotations"]
    origin = as_map(document.data) if isinstance(document, Document) else {}
    name = origin.get("path") or origin.get("configuredIn")
    path = Path(os.path.realpath(scratch / str(name)))
    return path if name and "repo" not in origin and os.path.isfile(path) else None


def _cause(stderr: str) -> str:
    """The innermost error, without the chain of folders that led to it, or an object that it prints."""
    text = " ".join(re.split(r"(?im)^error: ", stderr, maxsplit=1)[-1].split())
    text = re.split(r"(?:recursed accumulation of path|couldn't make target for path) '[^']*': ", text)[-1]
    text = re.sub(r"^accumulating resources: (?:accumulation err=')?", "", text)
    return re.sub(r"""\{\\?".*|map\[.*|(?<=literal source).*""", " ...", text)[:600]
