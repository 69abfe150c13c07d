"""Renders a catalog's `*.j2` manifests to objects: sandboxed, and strict about undefined names."""

import contextlib
import os
import pickle
import resource
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import jinja2
from jinja2.bccache import Bucket
from jinja2.sandbox import ImmutableSandboxedEnvironment

from trainstack.bundle import policies, printed
from trainstack.bundle.model import OwnObject
from trainstack.bundle.origins import SettingError, plain
from trainstack.bundle.printed import Output, Printed
from trainstack.bundle.runtimes import built, examples, jobs, pods, settings
from trainstack.documents import Location, TrainstackError, YamlError, is_built_in, limits, parse
from trainstack.documents.files import cache_folder
from trainstack.kube.manifest import Object, flatten
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.folders import File

T = TypeVar("T")


def render(catalog: Catalog, file: File, context: Object, trusted: bool) -> tuple[list[OwnObject], list[str]]:
    """The template's objects, and the notices that it gave. One that is not `trusted` runs confined."""
    renderer = _renderer_of(catalog)
    if trusted:
        text, notices = renderer.render(file, context)
    else:
        (text, notices), found = _run_confined(
            lambda: (renderer.render(file, context), [each.found_references for each in catalog.folders]),
            Location(str(file.path)),
        )
        # What the child process read is an input too, so this process's catalog must know of it.
        for folder, references in zip(catalog.folders, found, strict=True):
            for reference in references:
                folder.find(reference)
    return [*(OwnObject.whole(*pair, file) for pair in text.objects), *_objects_in(text, file)], notices


def read_objects(file: File) -> list[OwnObject]:
    """Those of a file that is no template."""
    return list(_objects_in(Printed.of(file.text, where=Location(str(file.path), 1), is_literal=True), file))


def _objects_in(text: Printed, file: File) -> Iterator[OwnObject]:
    output, where = Output(text, str(file.path)), Location(str(file.path))
    try:
        documents = parse(plain(text), where.file)
    except YamlError as error:
        line = (error.location or where).line or 1
        written = "".join(text.splitlines()[line - 1 : line]).strip()[:120]
        cause = f"line {line} of its output, '{written}': {error.cause}"
        where = output.source_of(error.location or where)
        raise TrainstackError(cause, where, "Pass values through the `json` filter.") from None
    for document in documents:
        for path, data in flatten(document.data):
            locate = partial(output.source_of_field, document, path)
            yield OwnObject(data, locate, partial(output.traced, document, data, path))


class _Environment(ImmutableSandboxedEnvironment):
    code_generator_class = printed.Generator
    concat = staticmethod(printed.concat)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """On a map, a key comes before a method, so `component.values` is the key."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    """It only saves time, so a damaged entry counts as missing, and a full disk is passed over."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def _bytecode_cache() -> _BytecodeCache | None:
    """What it holds is run, so there is none if anybody else can write to its folder."""
    folder = cache_folder("jinja")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        return None
    # Jinja's key has the template's text, and not how we have it compiled.
    compiler = zlib.crc32(Path(printed.__file__).read_bytes() + Path(__file__).read_bytes())
    return _BytecodeCache(str(folder), f"%s-{jinja2.__version__}-{compiler:x}")


class _Renderer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._compiled: dict[tuple[Path, str], jinja2.Template] = {}
        self._paths: set[str] = set()
        self._environment = environment = _Environment(
            loader=jinja2.FunctionLoader(lambda name: self._source(catalog.file_named(name))),
            bytecode_cache=_bytecode_cache(),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            optimized=False,  # Folding constants costs more in compiling than it ever saves.
        )
        environment.filters.update(printed.FILTERS)
        environment.globals.update(fail=printed.fail, file=catalog.text_of, add=printed.add)
        environment.globals.update(helpers=_helpers(catalog.text_of), admission=_ADMISSION)
        environment.globals.update(kept=policies.KEPT, first_wave=policies.FIRST_WAVE)
        del environment.globals["lipsum"], environment.filters["random"]

    def render(self, file: File, context: Mapping[str, Any]) -> tuple[Printed, list[str]]:
        notices: list[str] = []

        def notice(text: object) -> str:
            notices.append(plain(str(text)))
            return ""

        def build(name: str) -> Printed:
            return printed.add(*built.BUILDERS[name](context, self._catalog.text_of, notice))

        try:
            pieces, size = [], 0
            for piece in self._template(file).generate(**context, notice=notice, built=build):
                pieces.append(piece)
                if (size := size + len(piece.encode(errors="replace"))) > limits.TEMPLATE_OUTPUT_BYTES:
                    cause = f"the output passes the limit of {limits.TEMPLATE_OUTPUT_BYTES // limits.MIB} MiB"
                    raise TrainstackError(cause, remedy="Look for a runaway loop.")
        except (MemoryError, SettingError):
            raise
        except Exception as error:  # A template is a program, and can raise anything.
            raise self._explain(error, file) from None
        return printed.concat(pieces), notices

    def _template(self, file: File) -> jinja2.Template:
        """A recipe may bring a template that no name in the catalog leads to."""
        key, environment = (file.path, file.text), self._environment
        if key not in self._compiled:
            loader = jinja2.FunctionLoader(lambda _: self._source(file))
            self._compiled[key] = loader.load(environment, file.label, environment.make_globals(None))
        return self._compiled[key]

    def _source(self, file: File) -> tuple[str, str, Callable[[], bool]]:
        self._paths.add(str(file.path))
        return file.text, str(file.path), lambda: True

    def _explain(self, error: Exception, file: File) -> TrainstackError:
        if isinstance(error, jinja2.TemplateSyntaxError):
            where = Location(error.filename or str(file.path), error.lineno)
            return TrainstackError(f"not a valid Jinja template: {error.message}", where)
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in self._paths]
        # What fails inside a macro of ours is placed at the user's call of it.
        frames = [each for each in frames if not is_built_in(each.filename)] or frames
        where = Location(frames[-1].filename, frames[-1].lineno) if frames else Location(str(file.path))
        return built.failure(error, where)


_renderer_of = lru_cache(maxsize=8)(_Renderer)


def _helpers(read: Callable[[str], str]) -> dict[str, Callable[..., Any]]:
    """A template calls each as `helpers.NAME(...)`."""
    return {
        "runtime": settings.runtime,
        "enabled_runtimes": settings.enabled_runtimes,
        "training_pod": pods.training_pod,
        "side_pod": pods.side_pod,
        "header": jobs.header,
        "fail_at_once": jobs.fail_at_once,
        "failure_policy": jobs.failure_policy,
        "example": examples.example,
        "one_job": partial(jobs.one_job, read),
        "mpi": partial(jobs.open_mpi, read),
        "torchtune": partial(jobs.torchtune, read),
    }


def _policy(name: str, *arguments: Any, caller: Callable[[], str], **options: Any) -> Printed:
    """`{% call admission.policy(...) %}`: the block is the policy's body, in YAML."""
    body = parse(plain(caller()), name)[0].data
    return printed.add(*policies.policy(name, *arguments, body=body, **options))


_ADMISSION = {"named": policies.named, "policy": _policy}


def _run_confined(work: Callable[[], T], where: Location) -> T:
    """The result of `work`, or its TrainstackError, from a child process with caps on memory and CPU time.

    Jinja's sandbox stops a template from reaching the system, but not from looping or growing without end.
    """
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        _serve(work, write_end)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        reply = pipe.read()
    if os.waitpid(child, 0)[1] != 0:
        cause = (
            f"the template passes the limit of {limits.TEMPLATE_CPU_SECONDS} s of CPU time "
            f"or {limits.TEMPLATE_MEMORY_BYTES // limits.MIB} MiB of memory"
        )
        raise TrainstackError(cause, where, "Look for a runaway loop.")
    result = pickle.loads(reply)
    if isinstance(result, TrainstackError):
        raise result
    return cast(T, result)


def _serve(work: Callable[[], object], pipe_end: int) -> NoReturn:
    status = 1
    try:
        _lower(resource.RLIMIT_CORE, 0)
        _lower(resource.RLIMIT_CPU, limits.TEMPLATE_CPU_SECONDS)
        if os.path.exists("/proc/self/statm"):
            with open("/proc/self/statm") as sizes:
                mapped = int(sizes.read().split()[0]) * resource.getpagesize()
            _lower(resource.RLIMIT_AS, mapped + limits.TEMPLATE_MEMORY_BYTES)
        try:
            result = work()
        except TrainstackError as error:
            result = error
        with open(pipe_end, "wb") as pipe:
            pickle.dump(result, pipe)
        status = 0
    finally:
        os._exit(status)


def _lower(kind: int, cap: int) -> None:
    current = resource.getrlimit(kind)[0]
    if current == resource.RLIM_INFINITY or current > cap:
        resource.setrlimit(kind, (cap, cap))
