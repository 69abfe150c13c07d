"""The words for a container that failed, whether its pod or only its record is left."""

from collections.abc import Callable
from dataclasses import replace

from trainstack.cluster.why.model import Cause, sentence, stuck
from trainstack.resident.facts import Exit, stamp
from trainstack.resident.recorder import tracebacks
from trainstack.resident.recorder.tracebacks import LAST_LINES

Quote = Callable[[str], str]
"""Hides a line's secrets. That comes last, as a variable's value may be a word that tells the cause."""

AGAIN = " Then submit the job again."
_WIDEST = 400


def crash(who: str, exit: Exit, lines: list[str], quote: Quote, read: str) -> Cause:
    """`who` is the pod and its node, and `read` the command that prints its log."""
    when = f"Its container {exit.container} ended at {stamp(exit.at)}." if exit.at else ""
    fault = tracebacks.fault_of(lines, exit.code, exit.reason)
    if exit.reason == "OOMKilled":
        having = f"a limit of {exit.memory}" if exit.memory else "no limit but its node's"
        remedy = "Give it more memory in resourcesPerNode, or use less. Files in /dev/shm count too."
        return stuck(fault, f"{who} ran out of memory (OOMKilled), with {having}.", remedy + AGAIN, when)
    if fault == "bad-command":
        last = lines[-1] if lines else f"it exited with the code {exit.code}"
        said = quote(tracebacks.no_program(lines, exit.code) or last)[:_WIDEST]
        remedy = "Correct the command, or use an image that has it."
        return stuck(fault, f"the command of {who} can't be run: {sentence(said)}", remedy + AGAIN, when)
    if fault == "out-of-memory":
        remedy = "Use a smaller batch, or shard the model over more GPUs."
        return stuck(fault, f"{who} ran out of memory on a GPU.", remedy + AGAIN, when)
    how = tracebacks.how_it_ended(lines, exit.code)
    if tracebacks.lost_a_peer(lines, exit.code) or exit.was_stopped:
        message = f"{who} lost a peer or was stopped, and {how}. No pod that failed before it is left."
        return stuck(fault, message, f"Read {read}, and check the network.", when)
    return stuck(fault, f"{who} failed first: {how}.", f"Read {read}, and correct it.{AGAIN}", when)


def with_log(cause: Cause, lines: list[str], quote: Quote) -> Cause:
    last, error = lines[-LAST_LINES:], tracebacks.own_error(lines)
    further_up = (
        [f"Further up, its log says: {quote(error)[:_WIDEST]}"] if error and error not in last else []
    )
    log = tuple(quote(line)[:_WIDEST] for line in last)
    return replace(cause, details=(*cause.details, *further_up), log=log)
