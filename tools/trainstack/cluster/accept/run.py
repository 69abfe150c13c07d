"""`accept` from start to end: choose the nodes, run rounds until each is judged, clear up, and report."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from trainstack.cluster.accept import choice
from trainstack.cluster.accept.jobs import Jobs
from trainstack.cluster.accept.rounds import GLOO, WRONG_SUMS, Pair, PairTrial, Zone, speed
from trainstack.cluster.accept.watch import Halt, Round
from trainstack.cluster.accept.writer import Writer
from trainstack.cluster.checks import Judgement, Result, Status, some
from trainstack.cluster.connection import Connection
from trainstack.cluster.live import Live, Rejected, Unreadable, label
from trainstack.cluster.nodes import INSTANCE_TYPE, is_machine, peer_group, training_nodes, untolerated
from trainstack.cluster.wanted import Wanted, wants_gpus
from trainstack.documents import TrainstackError
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import TRAIN_JOB, TRAINER_API

_SHOWN_TRIALS = 16
"""Of a larger round, progress shows only the errors and a count."""


@dataclass(frozen=True)
class AcceptOptions:
    """`floor` is in GB/s, and the times are in seconds."""

    nodes: Sequence[str]
    floor: float | None
    timeout: int
    pair_timeout: int
    progress: Callable[[str], None]
    show_secrets: bool = False


class Acceptance:
    """Raises `Unreadable` if the nodes, or the pods on them, can't be listed."""

    def __init__(self, live: Live, wanted: Wanted, jobs: Jobs, options: AcceptOptions) -> None:
        self._live, self._index, self._jobs, self._options = live, wanted.index, jobs, options
        self._ends = time.monotonic() + options.timeout
        nodes, self._selection = training_nodes(live, wanted.index)
        if not wants_gpus(wanted.index) and not options.nodes:
            # Only a taint then tells a node that is not for training, such as the control plane's.
            tolerations = maps_in(jobs.pod.get("tolerations"))
            nodes = [node for node in nodes if not untolerated(node, tolerations)] or nodes
        self._nodes = choice.by_name(nodes, options.nodes)
        self._left_out = choice.left_out(live, wanted, jobs, self._nodes)
        self.left_out = {name: message for name, (_, message) in self._left_out.items()}
        self._floor = options.floor
        if options.floor is None and not self._why_no_floor():
            self._floor = wanted.index.machine.fabric.floor
        free = (name for name in self._nodes if name not in self._left_out)
        peers = grouped((peer_group(self._nodes[name], wanted.index), name) for name in free)
        self._zones = [Zone(names, self._floor) for names in peers.values()]
        self._nvlink_zones: list[Zone] = []
        self._round_numbers = itertools.count(1)

    def _why_no_floor(self) -> str:
        """Why the machine's floor says nothing of these nodes. Empty if it holds."""
        machine = self._index.machine
        known = [node for node in self._nodes.values() if label(node, INSTANCE_TYPE)]
        if machine.name and not all(is_machine(node, machine.name) for node in known):
            return "the nodes are of another type"
        return "" if self._jobs.has_fabric else "the runtime leaves the fabric out"

    def first_jobs(self) -> list[Object]:
        if not self._nodes:
            raise TrainstackError(self._selection[1])
        self._say_who_is_left_out()
        return list(self._next_jobs(self._zones, over_nvlink=False).values())

    def _say_who_is_left_out(self) -> None:
        for name, message in self.left_out.items():
            self._options.progress(f"{name}: {message}")

    def _next_jobs(self, zones: Sequence[Zone], *, over_nvlink: bool) -> dict[Pair, Object]:
        pairs = (pair for zone in zones for pair in zone.next_pairs())
        return {pair: self._jobs.for_pair(pair, self._nodes, over_nvlink=over_nvlink) for pair in pairs}

    def run(self, connection: Connection) -> Iterator[Result]:
        if not self._nodes:
            yield Result("nodes", "selection", *self._selection)
            return
        writer = Writer(connection, self._live, self._jobs.namespace, self._jobs.id)
        halt = ""
        try:
            self._test(writer)
        except Rejected as error:
            halt = f"The cluster refuses the job: {error}"
        except (Halt, Unreadable, TrainstackError) as error:  # What was measured so far still holds.
            halt = str(error)
        except KeyboardInterrupt:
            self._options.progress(f"Removing the jobs. If you stop that too, run: {writer.by_hand}")
            raise
        finally:
            if left := writer.clear_at_the_end():
                self._options.progress(left)
        yield from self._results()
        if halt:
            yield Result("jobs", self._jobs.runtime.name, "fail", halt)
        if left:
            yield Result("cleanup", self._jobs.namespace, "fail", left)

    def _test(self, writer: Writer) -> None:
        """First the network. Then NVLink between the nodes that passed, if the runtime's jobs use it."""
        if not self._live.serves(TRAINER_API, TRAIN_JOB):
            raise Halt("The cluster has no Trainer. Install the bundle first.")
        self._say_who_is_left_out()
        self._rounds(writer, self._zones, over_nvlink=False)
        if self._jobs.has_nvlink:
            sound = (list(filter(zone.has_passed, zone.nodes)) for zone in self._zones)
            self._nvlink_zones = [Zone(names, None) for names in sound if len(names) > 1]
            self._rounds(writer, self._nvlink_zones, over_nvlink=True)

    def _rounds(self, writer: Writer, zones: Sequence[Zone], *, over_nvlink: bool) -> None:
        options, resource = self._options, self._index.machine.gpu_resource
        where = f"in {self._jobs.namespace}, on {self._jobs.runtime.name}{', over NVLink' * over_nvlink}"
        while jobs := self._next_jobs(zones, over_nvlink=over_nvlink):
            writer.clear()
            if harm := choice.would_preempt(self._live.afresh(), list(jobs.values()), resource):
                raise Halt(harm)
            count = len(jobs)
            options.progress(f"Round {next(self._round_numbers)}: {count} job{'s' * (count > 1)} {where}")
            trials: list[PairTrial] = []
            try:
                for trial in Round(writer, self._ends, options.pair_timeout, options.show_secrets).run(jobs):
                    trials.append(trial)
                    if count <= _SHOWN_TRIALS or trial.bandwidth is None or len(trials) % _SHOWN_TRIALS == 0:
                        options.progress(f"  {len(trials)}/{count} {_in_short(trial)}")
            finally:
                for zone in zones:
                    own = set(zone.nodes)
                    zone.add(each for each in trials if each.pair[0] in own)

    def _results(self) -> Iterator[Result]:
        verdicts = {name: zone.verdict(name) for zone in self._zones for name in zone.nodes} | self._left_out
        yield Result("nodes", "selection", *_coverage(verdicts))
        yield from (Result("node", name, *verdicts[name]) for name in self._nodes)
        for zone in self._nvlink_zones:
            yield from (Result("nvlink", name, *zone.verdict(name)) for name in zone.nodes)
        measured = [each for zone in self._zones for each in zone.trials if each.bandwidth is not None]
        blind = sorted({node for each in measured if each.transport == GLOO for node in each.pair})
        if blind and wants_gpus(self._index):
            remedy = "Check the driver, and that the runtime's image is built for it."
            message = f"PyTorch sees no GPU on {some(blind)}. {remedy}"
            yield Result("gpus", self._index.machine.gpu_resource, "fail", message)
        for zone in (*self._zones, *self._nvlink_zones):
            yield from _wrong_sums(zone)
        if pairs := [each for each in measured if len(each.pair) > 1]:
            yield Result("transport", self._index.machine.fabric.kind or "network", *self._transport(pairs))
            yield Result("bandwidth", "all-reduce", *self._bandwidth(pairs))

    def _transport(self, trials: Sequence[PairTrial]) -> Judgement:
        fabric = self._index.machine.fabric.kind
        if fabric and (tcp := [each for each in trials if each.is_tcp]):
            cleared = {node for each in trials if not each.is_tcp for node in each.pair}
            nodes = sorted({node for each in tcp for node in each.pair} - cleared) or list(tcp[0].pair)
            remedy = f"The image needs the libraries for {fabric}, and the nodes its devices."
            return "fail", f"{some(nodes)} used {tcp[0].transport}, though the machine has {fabric}. {remedy}"
        if not (names := sorted({each.transport for each in trials} - {""})):
            return "warn", "NCCL's log doesn't say which network it chose."
        return "pass", f"{' and '.join(names)}."

    def _bandwidth(self, trials: Sequence[PairTrial]) -> Judgement:
        speeds = sorted(each.bandwidth or 0 for each in trials)
        found = f"Bus bandwidth in {len(speeds)} pairs: {speed(speeds[0])} to {speed(speeds[-1])}."
        if self._floor:
            status: Status = "fail" if speeds[-1] < self._floor else "pass"
            return status, f"{found} The floor is {speed(self._floor)}."
        if self._options.floor is None and self._index.machine.fabric.floor:
            other = f"The floor of {self._index.machine.name} is not used, as {self._why_no_floor()}."
            return "warn", f"{found} {other} See --floor."
        if len(speeds) == 1:
            reached = speed(speeds[0])
            return "warn", f"One pair reached {reached}, with no peer or floor to judge by. See --floor."
        return "pass", f"{found} There is no floor, so nodes are judged only against each other."


def _wrong_sums(zone: Zone) -> Iterator[Result]:
    """They are never chance, so they fail the run even if both nodes pass with others."""
    for trial in zone.trials:
        has_failed = any(zone.verdict(node)[0] == "fail" for node in trial.pair)
        if WRONG_SUMS in trial.error and not has_failed:
            message = f"Once, {trial.error.rstrip('.')}. Other pairs don't tell which node is at fault."
            yield Result("sums", " and ".join(trial.pair), "fail", message)


def _coverage(verdicts: dict[str, Judgement]) -> Judgement:
    skipped = [name for name, (status, _) in verdicts.items() if status == "skip"]
    judged = f"{len(verdicts) - len(skipped)} of {len(verdicts)} nodes were judged."
    if not skipped:
        return "pass", judged
    return "fail" if len(skipped) == len(verdicts) else "warn", f"{judged} Not tested: {some(skipped)}."


def _in_short(trial: PairTrial) -> str:
    out = " ".join(f"{name}: {message}" for name, (_, message) in trial.out.items())
    said = (trial.error or out) if trial.bandwidth is None else speed(trial.bandwidth)
    return f"{' and '.join(trial.pair)}: {said}"
