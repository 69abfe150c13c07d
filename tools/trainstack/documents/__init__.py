"""YAML in and out as Helm and Kubernetes read it, with positions, and the one error type."""

from trainstack.documents import limits
from trainstack.documents.errors import Location, TrainstackError, YamlError, did_you_mean, nearest
from trainstack.documents.files import data_root, decode, is_built_in, read_text, replace_file
from trainstack.documents.reader import Document, parse, read_file, scan
from trainstack.documents.scalars import spelling
from trainstack.documents.trees import (
    ABSENT,
    FieldPath,
    differences,
    dig,
    format_path,
    leaves,
    merge,
    scalars_in,
    without_nulls,
)
from trainstack.documents.version import Version
from trainstack.documents.writer import Quoted, dump, dump_all, dump_json

API_VERSION = "trainstack/v1alpha1"

__all__ = [
    "ABSENT",
    "API_VERSION",
    "Document",
    "FieldPath",
    "Location",
    "Quoted",
    "TrainstackError",
    "Version",
    "YamlError",
    "data_root",
    "decode",
    "did_you_mean",
    "differences",
    "dig",
    "dump",
    "dump_all",
    "dump_json",
    "format_path",
    "is_built_in",
    "leaves",
    "limits",
    "merge",
    "nearest",
    "parse",
    "read_file",
    "read_text",
    "replace_file",
    "scalars_in",
    "scan",
    "spelling",
    "without_nulls",
]
