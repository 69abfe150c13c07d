"""What a member asks for, and what `submit` answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trainstack.documents import dump_all, dump_json
from trainstack.kube.manifest import Object


@dataclass(frozen=True)
class Order:
    """The flags, over what a Slurm script says. None leaves a choice to `submit`."""

    words: tuple[str, ...]
    """The command, or the script's arguments."""
    name: str | None = None
    nodes: int | None = None
    gpus: int | None = None
    """Of each node."""
    seconds: int | None = None
    runtime: str | None = None
    image: str | None = None
    priority: str | None = None
    volume: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    requests: Mapping[str, int] = field(default_factory=dict)
    """The `cpu` and the bytes of `memory` of each node."""


@dataclass(frozen=True)
class Submission:
    namespace: str
    name: str
    runtime: str
    image: str
    nodes: int
    gpus: int
    """Of each node."""
    folder: str
    """Where the job runs, in its pods."""
    objects: tuple[Object, ...] = field(repr=False)
    """The snapshot's ConfigMaps, and then the TrainJob."""
    is_sent: bool
    notes: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        """As `logs`, `why` and `cancel` take it."""
        return f"{self.namespace}/{self.name}"

    def as_text(self) -> str:
        return f"Submitted {self.job}.\n" if self.is_sent else dump_all(self.objects)

    def as_json(self) -> str:
        if not self.is_sent:
            return dump_json({"apiVersion": "v1", "kind": "List", "items": list(self.objects)})
        keys = ("job", "namespace", "name", "runtime", "image", "nodes", "gpus", "folder", "notes")
        return dump_json({key: getattr(self, key) for key in keys})
