"""A team's settings.schema.json means what JSON Schema says."""

import json
import socket

import pytest

from support.catalogs import overlay
from support.commands import write_files
from trainstack.documents import API_VERSION, dump

SCHEMA = "team/recipes/components/greeter/settings.schema.json"
RULES = {
    "type": "object",
    "properties": {
        "replicas": {"type": "integer", "maximum": 5},
        "bucket": {"type": "string", "pattern": "^s3://"},
    },
}
TOO_MANY = "--set: greeter: 'replicas' must be 5 or less, not 99"


@pytest.fixture
def refusal(cli, tmp_path):
    """The error for a schema and some flags, or None if they pass."""

    def run(schema, *flags):
        entry = {"name": "greeter", "manifestFiles": ["manifests/greeter.yaml.j2"]}
        files = {
            "team/overlays/greeter.yaml": overlay("greeter", {"name": "greeter"}, criteria={}),
            "team/recipes/registry.yaml": dump(
                {"apiVersion": API_VERSION, "kind": "ComponentRegistry", "components": [entry]}
            ),
            "team/recipes/components/greeter/values.yaml": "replicas: 1\nbucket: s3://\nx:\npassword:\n",
            "team/manifests/greeter.yaml.j2": "{apiVersion: v1, kind: ConfigMap, metadata: {name: g}}",
            SCHEMA: schema if isinstance(schema, str) else json.dumps(schema),
        }
        result = cli("recipe", "kind-training", "--data", "team", *flags, cwd=write_files(tmp_path, files))
        assert result.code == (2 if result.err else 0)
        return result.err.removeprefix("error: ").rstrip("\n") or None

    return run


@pytest.mark.parametrize(
    "schema",
    [
        {"$defs": {"settings": RULES}},
        RULES,
        "\ufeff" + json.dumps(RULES, indent="\t"),
        {"$ref": "#/$defs/values", "$defs": {"values": RULES}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "allOf": [{"$ref": "#/definitions/a"}]}
        | {"definitions": {"a": RULES}},
    ],
    ids=["defs", "whole", "saved-on-windows", "ref", "draft-7"],
)
def test_a_maximum_holds_and_a_pattern_need_not_match_the_whole_value(refusal, schema):
    assert refusal(schema, "--set", "greeter:replicas=99") == TOO_MANY
    assert refusal(schema, "--set", "greeter:bucket=s3://data") is None


@pytest.mark.parametrize(
    ("rule", "value", "words"),
    [
        ({"exclusiveMinimum": 0}, 0, "greeter: 'x' must be more than 0, not 0"),
        ({"exclusiveMaximum": 1}, 1.5, "greeter: 'x' must be less than 1, not 1.5"),
        ({"multipleOf": 8}, 12, "greeter: 'x' must be a multiple of 8, not 12"),
        ({"minLength": 3}, "ab", "greeter: 'x' must have 3 or more characters"),
        ({"maxLength": 1}, "ab", "greeter: 'x' must have 1 or fewer characters"),
        ({"maxItems": 1}, [1, 2], "greeter: 'x' must list 1 or fewer"),
        ({"uniqueItems": True}, [1, 1], "greeter: 'x' lists an item twice"),
        ({"maxProperties": 0}, {"a": 1}, "greeter: 'x' must have 0 or fewer keys"),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, "greeter: 'x' lacks 'b'"),
        ({"not": {"const": 1}}, 1, "greeter: 'x' is ruled out by the schema's `not`"),
        ({"contains": {"const": 1}}, [2], "greeter: 'x' lacks an item that fits the schema's `contains`"),
        ({"prefixItems": [True], "items": False}, [1, 2], "greeter: 'x[1]' is not allowed here"),
        ({"unevaluatedItems": False}, [1], "greeter: 'x' breaks the schema's `unevaluatedItems`"),
        ({"additionalProperties": False}, {"a": 1}, "greeter: unknown key 'x.a'"),
        ({"if": {"minimum": 2}, "then": {"minimum": 4}}, 3, "greeter: 'x' must be 4 or more, not 3"),
        ({"pattern": "^a"}, "b", "greeter:x: 'b' is not of the pattern ^a"),
        ({"pattern": "^a", "title": "an a-word"}, "b", "greeter:x: 'b' is not an a-word"),
        ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, "greeter: 'x.ab' must have 1 or fewer characters"),
        ({"type": "integer"}, "3", "greeter: 'x' must be a whole number, not '3'. Write it without quotes."),
        ({"enum": ["red"]}, "rde", "greeter: 'x' can't be 'rde'. Did you mean 'red'? Valid: red."),
        (
            {"oneOf": [{"type": "string"}, {"maximum": 2}]},
            3,
            "greeter: 'x' must fit exactly one of the forms in the schema's `oneOf`"
            "\n  form 1: 'x' must be text, not '3'\n  form 2: 'x' must be 2 or less, not 3",
        ),
        (
            {"oneOf": [{"minimum": 1}, {"minimum": 2}]},
            3,
            "greeter: 'x' must fit exactly one of the forms in the schema's `oneOf`",
        ),
    ],
)
def test_each_keyword_has_its_words(refusal, rule, value, words):
    flag = f"greeter:x={json.dumps(value)}"
    assert refusal({"properties": {"x": rule}}, "--set-json", flag) == f"--set-json: {words}"


@pytest.mark.parametrize("secret", ["hunter2-hunter2", "abc", "123"])
@pytest.mark.parametrize(
    "rule",
    [
        {"type": "boolean"},
        {"enum": [True]},
        {"pattern": "^z", "maximum": 0},
        {"anyOf": [{"type": "null"}, {"const": 0}]},
    ],
)
def test_no_message_quotes_a_secret(refusal, rule, secret):
    found = refusal({"properties": {"password": rule}}, "--set", f"greeter:password={secret}")
    assert "***" in found
    assert secret not in found


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("", ":1: not valid JSON: Expecting value. Look for a comment,"),
        ('{\n  // why\n  "type": "object"\n}', ":2: not valid JSON: Expecting property name"),
        ("[" * 100_000, ": not valid JSON: maximum recursion depth exceeded"),
        ("[]", ":1: a schema must be a map."),
        ({"$defs": {"setings": RULES}}, ": this schema has only definitions. Give the values' schema at"),
        ({"properties": {"x": {"type": "int"}}}, ":1: not a valid JSON Schema at properties.x.type: this is"),
        ({"$defs": {"settings": 3}}, ":1: not a valid JSON Schema at $defs.settings: "),
        ({"properties": {"x": {"pattern": "("}}}, ":1: not a valid JSON Schema at properties.x.pattern: "),
        ({"$ref": "#/$defs/none"}, ": not a valid JSON Schema: Pointer '/$defs/none' does not exist"),
    ],
    ids=["empty", "comment", "deep", "list", "misspelt", "type", "number", "pattern", "ref"],
)
def test_a_schema_that_cant_be_used_is_named(refusal, schema, words):
    assert refusal(schema, "--set", "greeter:x=null").startswith(SCHEMA + words)


def test_a_ref_reaches_no_other_file_and_no_server(refusal, tmp_path):
    other = write_files(tmp_path, {"other.json": "{}"}) / "other.json"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for address in (other.as_uri(), f"http://127.0.0.1:{server.getsockname()[1]}/s.json", "other.json"):
            assert refusal({"$ref": address}) == (
                f"{SCHEMA}: not a valid JSON Schema: it refers to another file. "
                "A $ref must stay inside this one, as #/$defs/NAME does."
            )
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_cpu_count_whose_mask_would_fill_the_memory_is_refused(cli):
    field = "fullnode.fabricPod.pci.cpusPerNumaNode"
    result = cli("recipe", "h100-aks-training", "--set", f"runtimes:{field}=99999999999")
    assert result.code == 2
    assert result.err == f"error: --set: training-runtimes: '{field}' must be 4096 or less, not 99999999999\n"
