"""`slurm COMMAND [ARGUMENT...]`, as manifests/submit/slurm.sh starts it."""

import base64
import os
import sys
from importlib import import_module

from .options import Refusal
from .pod import say, variables_in


def main(command: str, *arguments: str) -> int:
    with open("/proc/self/comm", "w") as own_name:  # The script's `pkill python` must not end it.
        own_name.write(command)
    with open(3, "rb") as listing:
        env = variables_in(base64.b64decode(listing.read()))
    try:
        return int(import_module(f"{__package__}.{command}").main(arguments, env))
    except Refusal as refusal:
        say(f"{command}: error: {refusal}")
    except OSError as error:
        say(f"{command}: error: {os.fsdecode(error.filename or '')}: {error.strerror}")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
