"""Reading Go templates without rendering them: their objects, their lines, and the values that they use."""

OPEN, CLOSE = "\u00ab", "\u00bb"
"""In a masked template, these stand around what an action would print."""


def is_masked(value: object) -> bool:
    """Whether a scalar of a masked template depends on an action."""
    return isinstance(value, str) and OPEN in value
