"""The check of an entry against catalog.schema.json, as a function."""

from trainstack.recipe.entry import SCHEMA, Entry

__all__ = ["SCHEMA", "check"]

check = Entry.check
