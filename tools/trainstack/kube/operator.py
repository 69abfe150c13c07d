"""What a `SchemaSet` is told of an operator whose kinds need no CRD among the inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trainstack.documents import FieldPath
from trainstack.kube.custom import CustomKind
from trainstack.kube.manifest import Object


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """The kinds of one operator, and what its webhooks do by merely reading an object. Empty by default."""

    kinds: Mapping[str, Mapping[str, CustomKind]] = field(default_factory=dict)
    """By API version and kind."""
    keywords: Mapping[str, str] = field(default_factory=dict)
    """For each of its API groups, the word by which a misspelling of that group is recognised."""
    decodes: Callable[[Object], bool] = lambda data: False
    """Whether a webhook reads the object into Go types, so that an integer must fit its type."""
    rewrites: Callable[[Object], bool] = lambda data: False
    """Whether a webhook writes the object back from those types before it is validated."""
    defaults: Callable[[Object], Object] = lambda data: data
    """The object as a webhook completes it, before the schema is applied."""
    hint: Callable[[Object, FieldPath], str | None] = lambda data, path: None
    """A remedy for an unknown field, or at `kind` an unknown kind, that is better than its spelling."""
    undescribed: str = ""
    """If the schemas lack some fields, why. An unknown field that is no plain slip is then unchecked."""
