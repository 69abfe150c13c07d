"""Spreads a fleet's work over the processor's cores, with the results that one core would give.

The work must write nothing but the cache. So a worker can be stopped at any time, and whatever
it leaves undone, because it was killed or met a bug, is done again here.
"""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Starting a worker costs about as much as two bundles.
_LEAST_SHARE = 4
_MOST_WORKERS = 8
_MOST_BATCHES = 64  # Each holds a file open.

_do_batch: Callable[[int], None]


def on_all_cores(
    work: Callable[[T], R], items: Sequence[T], progress: Callable[[int, int], None] = lambda *_: None
) -> list[R]:
    """`[work(each) for each in items]`. `progress` is told how many are done, and of how many."""
    results: list[R] = []

    def keep(result: R) -> None:
        results.append(result)
        progress(len(results), len(items))

    if (workers := _worker_count(len(items) - 1)) > 1:
        keep(work(items[0]))  # It loads the modules and the catalog, which the workers then inherit.
        with closing(_from_pool(work, items[1:], workers)) as found:
            for result in found:
                keep(result)
    for item in items[len(results) :]:
        keep(work(item))
    return results


def _worker_count(items: int) -> int:
    # A fork would copy the locks that the caller's other threads hold. A daemon may have no children.
    if threading.active_count() > 1 or multiprocessing.current_process().daemon:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, items // _LEAST_SHARE, _MOST_WORKERS)


def _from_pool(work: Callable[[T], R], items: Sequence[T], workers: int) -> Generator[R, None, None]:
    """The results in order, until a worker fails or the system has no process or file to spare.

    They come back in files: the pool would wait forever for the rest of a killed worker's long message.
    """
    size = len(items) // _MOST_BATCHES + 1
    with suppress(OSError, RuntimeError), ExitStack() as stack:
        files = {at: stack.enter_context(tempfile.TemporaryFile()) for at in range(0, len(items), size)}

        def do_batch(at: int) -> None:
            pickle.dump([work(each) for each in items[at : at + size]], files[at])
            files[at].flush()

        lifeline = multiprocessing.Pipe(duplex=False)
        forking = multiprocessing.get_context("fork")
        pool = stack.enter_context(ProcessPoolExecutor(workers, forking, _start, (do_batch, *lifeline)))
        for end in lifeline:
            stack.enter_context(end)
        for at, future in [(at, pool.submit(_work_on, at)) for at in files]:
            if future.exception():
                return
            files[at].seek(0)
            yield from pickle.load(files[at])


def _start(do_batch: Callable[[int], None], watched: Connection, parents_end: Connection) -> None:
    """A worker ends at once when its parent closes their pipe, or dies."""
    global _do_batch
    _do_batch = do_batch
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Only the parent reports a Ctrl-C.
    parents_end.close()

    def watch() -> None:
        watched.poll(None)
        signal.raise_signal(signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _work_on(at: int) -> None:
    _do_batch(at)
