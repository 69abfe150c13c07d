"""Each container's log goes to FOLDER/JOB/POD.CONTAINER.log, a line's time before its text."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from threading import Thread

from ..client import WITH_AN_OBJECT, Client, Object
from ..facts import JOBSET_LABEL, stamp
from ..recorder.streams import LONGEST_LINE, SECOND, Line, NoLog, Source, containers_of, lines_of
from ..running import start, surviving


def copy(api: Client, source: Source, path: Path) -> None:
    """It goes on after the file's last whole line, so a keeper that was killed repeats and skips none."""
    with surviving(f"copy the log of {source.pod}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b", buffering=0) as file:
            start_of_end = file.seek(max(file.seek(0, os.SEEK_END) - 4 * LONGEST_LINE, 0))
            whole = file.read().rpartition(b"\n")
            file.seek(file.truncate(start_of_end + len(whole[0] + whole[1])))
            after = 0
            with suppress(NoLog):
                after = max((at for at, _ in lines_of([whole[0].rpartition(b"\n")[2]])), default=0)

            def write(line: Line) -> None:
                second, rest = divmod(line[0], SECOND)
                file.write(b"%s.%09dZ %s\n" % (stamp(second)[:-1].encode(), rest, line[1]))

            if not source.follow(api, after, write):
                write((after, b"trainstack: the pod went before the end of its log was read"))


def run(api: Client, namespace: str, folder: Path) -> None:
    sources: dict[str, dict[str, Source]] = {}

    def see(pod: Object, *, is_gone: bool) -> None:
        name, job = pod["metadata"]["name"], pod["metadata"]["labels"][f"{JOBSET_LABEL}jobset-name"]
        own = sources.pop(name, {}) if is_gone else sources.setdefault(name, {})
        for container, has_ended in containers_of(pod).items():
            if container not in own:
                own[container] = Source(namespace, name, container, has_ended)
                path = folder / job / f"{name}.{container}.log"
                Thread(target=copy, args=(api, own[container], path), daemon=True).start()
            own[container].has_ended, own[container].is_gone = has_ended, is_gone

    for event, item in api.follow(f"/api/v1/namespaces/{namespace}/pods", f"{JOBSET_LABEL}jobset-name"):
        if event in WITH_AN_OBJECT:
            with surviving("read a pod"):
                see(item, is_gone=event == "DELETED")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--folder", type=Path, required=True)
    api, flags = start(parser)
    os.umask(0)  # Members, whose jobs may run as any user, clear these out.
    run(api, flags.namespace, flags.folder)
