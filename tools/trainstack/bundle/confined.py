"""Runs a team's template in a child process whose memory and CPU time are capped.

Jinja's sandbox stops a template from reaching the system, but not from looping or growing without end.
"""

import os
import pickle
import resource
from collections.abc import Callable
from functools import lru_cache
from typing import NoReturn, TypeVar, cast

from trainstack.documents import Location, TrainstackError, is_built_in, limits
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.folders import File

T = TypeVar("T")


def is_trusted(catalog: Catalog, file: File) -> bool:
    """Whether a template is built in, and so is all that it may import."""
    return is_built_in(file.path) and not _replaces_ours(catalog)


@lru_cache(maxsize=8)
def _replaces_ours(catalog: Catalog) -> bool:
    ours, *laid_over = catalog.folders
    return any(folder.find(name) for folder in laid_over for name in ours.names("manifests"))


def run_confined(work: Callable[[], T], where: Location) -> T:
    """The result of `work`, or the TrainstackError that it raises."""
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
