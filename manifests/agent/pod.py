"""The container `agent`: one pod's attempt, from its gate to its verdict."""

import asyncio
import json
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable
from contextlib import closing, suppress
from pathlib import Path

from . import names, processes
from .ask import LEAVING, LOST
from .lead import Lead
from .link import Link, Message, dial
from .program import Program, until
from .settings import Settings, read

ALONE = 70
"""The agent's exit code while other pods may run on. If this pod has failed, it fails the Job at once."""
_STARTING_SECONDS = 120  # The kubelet gives up on a start after this.
_ON_ITS_OWN: Message = {"together": False, "pause": 0, "order": None}


class Agent:
    def __init__(self, settings: Settings, program: Program) -> None:
        self.settings, self._program = settings, program
        self._lead = Lead(settings) if settings.is_lead else None
        self._link: Link | None = None
        self._events: dict[str, asyncio.Future[Message]] = defaultdict(asyncio.Future)
        self._code = ALONE
        self._report: Message = {"stopped": None, "cutShort": False, "order": None}
        self._mount = settings.state / "program"  # The kubelet makes it just before it starts the program.
        self._learns_size = settings.size_from_mount and settings.is_lead

    async def run(self) -> int:
        """Returns on SIGTERM, which a sidecar gets when the pod's other containers have ended."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._note, "exit")
        if (own := self.settings.state / "socket").exists():
            self._disturb("its agent crashed")
        elif self._learns_size:
            self._mount.symlink_to("/closed")  # The kubelet can't start the program until this goes.
        await asyncio.start_server(self._serve_network, *self.settings.listens, backlog=4096, limit=4096)
        await asyncio.start_unix_server(self._serve_container, own)
        await _first(self._event("exit"), self._live())
        return self._code

    async def _live(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for task in (self._follow_lead(), self._watch_program(), self._attempt()):
                tasks.create_task(task)
            await self._event("exit")

    def _note(self, kind: str, message: Message | None = None) -> None:
        if not self._has(kind):
            self._events[kind].set_result(message or {})

    def _has(self, kind: str) -> bool:
        return self._events[kind].done()

    async def _event(self, kind: str) -> Message:
        return await asyncio.shield(self._events[kind])

    def _send(self, kind: str, **fields: object) -> None:
        if self._link:
            self._link.send(kind, **fields)

    def _disturb(self, reason: str) -> None:
        reason = f"{self.settings.name.partition('.')[0]}: {reason}"
        self._send("stop", reason=reason)
        self._note("stop", {"reason": reason})

    def _write_report(self, **changes: object) -> None:
        self._report |= changes
        self.settings.report.write_text(json.dumps(self._report))

    async def _attempt(self) -> None:
        await _first(self._event("stop"), self._run_undisturbed())
        if not self._has("verdict"):
            await self._stop((await self._event("stop"))["reason"])

    async def _run_undisturbed(self) -> None:
        settings = self.settings
        if settings.size or settings.size_from_mount:
            await self._pass_gate()
        self._open()
        await self._event("program ended")
        try:
            judged = await asyncio.wait_for(self._event("judged"), 2 * settings.hold) if self._link else None
        except TimeoutError:
            self._drop_lead("the lead doesn't answer")
            return
        judged = judged or _ON_ITS_OWN
        await asyncio.sleep(judged["pause"])
        self._code = 0 if judged["together"] else ALONE
        self._write_report(order=judged["order"])
        self._send("bye")
        if self._lead:
            self._lead.leave()
        self._note("verdict", {"code": 0})

    async def _pass_gate(self) -> None:
        if self._lead and self._learns_size:
            self._note("gate", {"code": 0})
            sizes = self.settings.state / "size"
            await until(lambda: list(sizes.glob("*")), pause=0.02)
            self._lead.size = int(next(sizes.iterdir()).name)
            self._lead.review()
        _say("waiting for the job's other pods")
        await _first(self._event("placed"), asyncio.sleep(self.settings.gather))
        if not self._has("placed"):
            self._disturb(f"not all pods had a node after {self.settings.gather:.0f} s")
        await self._event("open")
        _say("all pods are there")

    def _open(self, code: int = 0) -> None:
        self._note("gate", {"code": code})
        if self._mount.is_symlink():
            self._mount.unlink()

    async def _watch_program(self) -> None:
        await _first(self._event("gate"), self._event("stop"))
        await until(self._mount.is_dir, pause=0.01)
        # It may be over between two looks. Unless it was delayed, it starts before `verdict` does.
        patience = _STARTING_SECONDS if self._has("verdict asks") else 1
        await until(lambda: self._program.is_seen() or self._has("verdict asks"), pause=0.01)
        await until(self._program.is_seen, patience, 0.01)
        self._announce("started")
        await self._program.ended()
        _say("the program has ended")
        self._announce("ended")

    def _announce(self, kind: str) -> None:
        self._note(f"program {kind}")
        self._send(kind)

    async def _stop(self, reason: str) -> None:
        _say(f"stopping, as {reason}")
        if not self._has("program ended"):
            self._write_report(stopped=reason)
        if not self._link:
            self._drop_lead(reason)
        await asyncio.gather(self._stop_program(), self._keep_deadline(), self._answer_lost())

    async def _stop_program(self) -> None:
        frozen = []
        self._program.wake()
        if self.settings.rank_script:
            frozen = await self._program.stop_ranks(self.settings.rank_script)
            self._send("saved")
            await self._event("release")
        await self._event("program started")
        if self._program.is_ours_to_signal():
            await self._program.stop(frozen)
        self._note("let go")

    async def _keep_deadline(self) -> None:
        """A leaving pod's time is the kubelet's to keep, and the others have at least as long."""
        grace, since = self.settings.grace, time.monotonic()

        async def kill() -> None:
            await asyncio.sleep(since + grace - time.monotonic())
            await self._event("over")
            if not self._has("leaving"):
                self._program.kill()
                self._note("killed")
            await self._event("program ended")

        await _first(self._event("program ended"), asyncio.sleep(max(grace - 2, grace / 2)))
        if self._program.main and not self._has("program ended"):
            self._write_report(cutShort=True)  # torchrun and the kubelet are about to kill it,
            await _first(self._event("program ended"), kill())
            if not self._has("killed") and time.monotonic() > since + grace + 5:
                self._write_report(cutShort=False)  # unless the job has patched its grace period.

    async def _answer_lost(self) -> None:
        """Only Kubernetes knows why a pod leaves. So the others stay until it has judged that one."""
        if not self._has("leaving"):
            await self._event("over")
            await _first(self._event("leaving"), asyncio.sleep(self.settings.hold))
        elif not self._has("roll call"):  # Else a peer's end explains it, and there is no need to linger.
            return
        self._note("verdict", {"code": LOST})
        self._open(LOST)  # A pod whose program is only blocked can't end before that has run.

    async def _serve_container(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def listen() -> None:
            if await reader.readline() == LEAVING:
                self._note("leaving")
                self._send("leaving")
                self._disturb("it was told to leave")
                await reader.read()
            self._disturb(f"its container {question} was killed")

        with closing(writer), suppress(OSError):
            question = (await reader.readline()).decode().strip()
            self._note(f"{question} asks")
            if question == "gate":
                self._send("ready")
            await _first(self._event(question), listen())
            if self._has(question):
                writer.write(bytes([self._events[question].result()["code"]]))

    async def _serve_network(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Anyone may ask the kubelet's two questions, which change nothing."""
        with closing(writer), suppress(OSError, ValueError):
            first = await asyncio.wait_for(reader.readline(), 10)
            if first.startswith(b"GET "):
                if b" /stop " in first and self._has("verdict asks"):  # This holds its SIGTERM back.
                    await _first(self._event("let go"), self._event("program ended"))
                    # containerd can fail to stop a container that is just ending. The kubelet would then
                    # keep the pod for its whole grace period.
                    await asyncio.sleep(2)
                status = b"503 Waiting" if self._mount.is_symlink() else b"200 OK"
                writer.write(b"HTTP/1.0 %s\r\n\r\n" % status)
            elif self._lead:
                await self._lead.serve(Link(reader, writer))

    async def _follow_lead(self) -> None:
        await _first(self._event("stop"), self._join())
        if not (link := self._link):
            return
        while (message := await link.receive()) and message["kind"] != "bye":
            if message["kind"] == "roll call":
                link.send("here")
            self._note(message["kind"], message)
        self._drop_lead("" if message else "it lost the lead")

    def _drop_lead(self, trouble: str) -> None:
        self._link = None
        if trouble:
            self._disturb(trouble)
        for kind in ("release", "over", "judged"):
            self._note(kind)

    async def _join(self) -> None:
        settings = self.settings
        hello = {"name": settings.name, "addresses": await names.own() if settings.has_launcher else []}
        while True:
            await names.published(settings.dials[0])
            if link := await dial(settings.dials, settings.key, hello):
                break
            await asyncio.sleep(0.5)
        self._link = link
        is_ready = self._has("gate asks") or (settings.has_launcher and not self._lead)
        so_far = {"ready": is_ready, "started": self._has("program started")}
        for kind in (kind for kind, is_so in so_far.items() if is_so):
            link.send(kind)


async def _first(*waits: Awaitable[object]) -> None:
    """Waits for one of them, and cancels the others."""
    tasks = [asyncio.ensure_future(each) for each in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for each in done:
            each.result()
    finally:
        for each in tasks:
            each.cancel()


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sys.exit(asyncio.run(Agent(read(Path.cwd()), Program(processes.of_program)).run()))
