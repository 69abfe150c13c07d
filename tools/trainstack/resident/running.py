"""What each program does as it starts, and after an error."""

import argparse
import logging
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .client import Client


def start(parser: argparse.ArgumentParser) -> tuple[Client, argparse.Namespace]:
    """`parser` has the program's own flags."""
    parser.add_argument("--account", type=Path, default="/var/run/secrets/kubernetes.io/serviceaccount")
    flags = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Process 1 has no default action.
    # Each log that is followed has a connection.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
    return Client(host, int(port), flags.account), flags


@contextmanager
def surviving(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.warning("Could not %s: %r", task, error)
