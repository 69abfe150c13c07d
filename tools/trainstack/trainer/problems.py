"""What admission and rendering have to say about an object."""

from typing import NamedTuple

from trainstack.documents import FieldPath


class Problem(NamedTuple):
    """One fault: the lint rule that describes it, the field at fault, and cause and remedy."""

    rule: str
    path: FieldPath
    message: str
    anchor: FieldPath | None = None
    """The field to change, where the cluster's own message names a wider one, or one that doesn't exist."""


class RenderError(Exception):
    """The TrainJob is admitted, but no objects can be made from it."""

    def __init__(self, path: FieldPath, message: str, rule: str = "job/not-renderable") -> None:
        super().__init__(message)
        self.problem = Problem(rule, path, message)
