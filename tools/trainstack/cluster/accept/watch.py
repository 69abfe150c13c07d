"""One round: the jobs of all its pairs run at once, and each is watched until it has an outcome."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trainstack.cluster.accept.choice import NOT_READY
from trainstack.cluster.accept.rounds import Pair, PairTrial, result_of
from trainstack.cluster.accept.writer import POLL_SECONDS, Writer
from trainstack.cluster.checks import Judgement
from trainstack.cluster.live import condition, holds, label, name_of
from trainstack.cluster.why.diagnose import live_causes
from trainstack.cluster.why.failure import first_failure
from trainstack.cluster.why.model import Cause, State
from trainstack.cluster.why.trail import NotLive, Trail, phase_of, scrubber_for
from trainstack.documents import TrainstackError, dig
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import GATE, JOBSET_NAME_LABEL, TRAIN_JOB, TRAINER_API

LOOK_SECONDS = 30
"""How often a round looks into the jobs that take long. A fault must be seen twice, as most pass."""
START_SECONDS = 600
"""How long a pod may take to start, its image included. torchrun waits no longer for a peer."""
_OF_NO_NODE = ("refused", "no-controller", "gated", "missing-secret", "missing-configmap", "missing-claim")
_MOST_LOOKS = 5
"""In one poll, as each reads the job's events and the nodes."""
_Stage = Literal["queued", "starting", "running"]


def _needs_only_its_peer(pod: Object) -> bool:
    """Its program runs, or it waits at the agent's gate, which stays shut if the two can't talk."""
    starters = dig(pod, "status", "initContainerStatuses") or ()
    is_at_gate = any(each["name"] == GATE and "running" in each.get("state", {}) for each in starters)
    return is_at_gate or phase_of(pod) != "Pending"


class Halt(Exception):
    """No node can be tested any further, for a reason that is no node's."""


@dataclass
class _Running:
    pair: Pair
    stage: _Stage | None = None
    since: float = 0.0
    cause: Cause | None = None
    """What the last look found."""
    looked: float = 0.0


class Round:
    """`ends` is on `time.monotonic()`. A pair whose pods run has `patience` seconds."""

    def __init__(self, writer: Writer, ends: float, patience: int, show_secrets: bool) -> None:
        self._writer, self._live, self._namespace = writer, writer.live, writer.namespace
        self._ends, self._patience, self._show_secrets = ends, patience, show_secrets
        self._running: dict[str, _Running] = {}
        self._not_ready: set[str] = set()
        self._looks = 0

    def run(self, jobs: Mapping[Pair, Object]) -> Iterator[PairTrial]:
        """Each trial as it ends. Raises `Halt` at the deadline."""
        for pair, job in jobs.items():
            self._writer.create(job)
            self._running[name_of(job)] = _Running(pair)
        nodes_read = time.monotonic()
        while self._running:
            time.sleep(POLL_SECONDS)
            if time.monotonic() - nodes_read > LOOK_SECONDS / 2:
                nodes = self._live.stream("v1", "Node")
                self._not_ready = {name_of(node) for node in nodes if not holds(node, "Ready")}
                nodes_read = time.monotonic()
            yield from self._poll()
            if self._running and time.monotonic() > self._ends:
                name = next(iter(self._running))
                late = f"The job on {' and '.join(self._running[name].pair)} had not ended"
                raise Halt(f"The deadline has passed: see --timeout. {late}: {self._why(name).message}")

    def _poll(self) -> Iterator[PairTrial]:
        jobs = {name_of(each): each for each in self._writer.own(TRAINER_API, TRAIN_JOB)}
        pods = grouped((label(pod, JOBSET_NAME_LABEL), pod) for pod in self._writer.own("v1", "Pod"))
        self._looks = 0
        for name, running in list(self._running.items()):
            if name not in jobs:
                raise Halt(f"Someone deleted the TrainJob {name}.")
            if trial := self._outcome(running, jobs[name], pods[name]):
                del self._running[name]
                yield self._without_secrets(trial, pods[name])
                self._writer.delete(name)  # Its quota goes to a pair that waits.

    def _without_secrets(self, trial: PairTrial, pods: Sequence[Object]) -> PairTrial:
        """A program's error may quote its variables."""
        if self._show_secrets or not trial.error:
            return trial
        scrubber = scrubber_for(self._live, self._namespace, [pod["spec"] for pod in pods])
        names = " ".join([*trial.pair, *map(name_of, pods)])
        return replace(trial, error=scrubber.sentence(trial.error, names))

    def _outcome(self, running: _Running, job: Object, pods: Sequence[Object]) -> PairTrial | None:
        pair, now = running.pair, time.monotonic()
        is_queued = bool(dig(job, "spec", "suspend"))
        if not is_queued and (trial := result_of(pair, pods)):
            _check_placement(pair, pods)
            return trial
        if lost := self._not_ready.intersection(pair):
            return PairTrial(pair, out=dict.fromkeys(lost, NOT_READY))
        if holds(job, "Failed") or (not is_queued and any(phase_of(pod) == "Failed" for pod in pods)):
            return _failure(pair, self._why(name_of(job), has_failed=True))
        has_started = len(pods) >= len(pair) and all(map(_needs_only_its_peer, pods))
        stage: _Stage = "queued" if is_queued else "running" if has_started else "starting"
        if stage != running.stage:
            running.stage, running.since, running.looked, running.cause = stage, now, now, None
        if stage == "running":
            is_late = now - running.since > self._patience
            return PairTrial(pair, error=f"no result within {self._patience} s.") if is_late else None
        if now - running.looked > LOOK_SECONDS and self._looks < _MOST_LOOKS:
            return self._look(running, name_of(job), pods)
        return None

    def _look(self, running: _Running, name: str, pods: Sequence[Object]) -> PairTrial | None:
        """Find out why a job has not started, and give it up if that lasts."""
        self._looks += 1
        before, cause = running.cause, self._why(name)
        running.cause, running.looked = cause, time.monotonic()
        is_late = running.stage == "starting" and running.looked - running.since > START_SECONDS
        lasts = before is not None and before.id == cause.id
        if not (is_late or (lasts and (cause.state is State.STUCK or cause.id == "no-node"))):
            return None
        if not pods or cause.id in _OF_NO_NODE:
            raise Halt(f"The job on {' and '.join(running.pair)} can't start: {cause.message} {cause.remedy}")
        if any(condition(pod, "PodScheduled").get("status") == "False" for pod in pods):
            taken = {pod["spec"].get("nodeName") for pod in pods}
            no_room: Judgement = ("skip", f"Not tested, as {cause.message}")
            return PairTrial(running.pair, out={node: no_room for node in running.pair if node not in taken})
        return _failure(running.pair, cause)

    def _why(self, name: str, *, has_failed: bool = False) -> Cause:
        """Every job of a round may fail at once, and its pods tell why without a list of all nodes."""
        live = self._live.afresh()
        try:
            trail = Trail(live, self._namespace, name, show_secrets=self._show_secrets)
            return (first_failure(trail) if has_failed else None) or live_causes(trail)[0]
        except NotLive:
            raise Halt(f"the job {self._namespace}/{name} is gone") from None
        except TrainstackError as error:
            raise Halt(str(error)) from None


def _check_placement(pair: Pair, pods: Sequence[Object]) -> None:
    """A webhook may change a pod's affinity. The result would then be that of other nodes."""
    used = [node for pod in pods if phase_of(pod) == "Succeeded" and (node := pod["spec"].get("nodeName"))]
    if len(used) == len(pair) and set(used) != set(pair):
        ran = f"The job for {' and '.join(pair)} ran on {' and '.join(sorted(used))}."
        remedy = "Check what changes its pods' affinity, and the nodes' label kubernetes.io/hostname."
        raise Halt(f"{ran} {remedy}")


def _failure(pair: Pair, cause: Cause) -> PairTrial:
    """The job is about to go, and its log with it. So the line that names an error is kept."""
    errors = [line for line in cause.log if "Error" in line and "exitcode" not in line]
    said = (errors or cause.log or cause.details or ("",))[-1]
    return PairTrial(pair, error=f"{cause.message} {said}".strip())
