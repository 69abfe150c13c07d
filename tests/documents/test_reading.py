import json

import pytest

from trainstack.documents import Location, YamlError, decode, dump, parse, scan, spelling


def value_of(text):
    return parse(f"key: {text}", "f")[0].data["key"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y", True),
        ("on", True),
        ("N", False),
        ("yES", "yES"),
        ("0755", 493),
        ("0o755", 493),
        ("008", 8),
        ("1e3", 1000),
        ("1_000", 1000),
        ("3e-4", 0.0003),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("=", "="),
        ("~", None),
        ("'008'", "008"),
        ("!!str 1", "1"),
        ("1e999", "1e999"),
    ],
)
def test_scalars_mean_what_they_mean_to_helm(text, value):
    assert json.dumps(value_of(text)) == json.dumps(value)


def test_keys_become_text():
    assert parse("on: 1\n0x10: 2\n'no': 3", "f")[0].data == {"true": 1, "16": 2, "no": 3}


def test_a_version_keeps_its_spelling():
    assert spelling(value_of("1.10")) == "1.10"
    assert dump({"a": value_of("1.10"), "b": value_of("2.0")}) == "a: 1.10\nb: 2.0\n"


def test_fields_are_located_through_documents_lists_and_merges():
    text = "a: é\n---\n---\n# note\nbase: &base\n  x: 1\nitems:\n  - <<: *base\n    y2: 2\n"
    document = parse(text, "f")[1]
    assert document.data["items"] == [{"x": 1, "y2": 2}]
    assert document.locate(("items", 0, "y2")) == Location("f", 9, 5)
    assert document.locate(("items", 0, "x")).line == 6
    assert document.locate(("items", 5, "missing")).line == 7


def test_reading_goes_on_after_a_fault():
    items = list(scan("a: [\n---\nb: 1\nb: 2\n---\n\tc: 1\n---\nd: 4\n", "f"))
    found = [(each.kind, each.location.line) if isinstance(each, YamlError) else each.data for each in items]
    assert found == [("syntax", 2), ("duplicate-key", 4), {"b": 2}, ("syntax", 6), {"d": 4}]
    assert items[-1].locate(("d",)).line == 8


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(encoding):
    assert decode("a: é\r\nb: 1\r\n".encode(encoding), "f") == "a: é\nb: 1\n"


@pytest.mark.parametrize(
    ("raw", "line", "words"),
    [
        (b"a: 1\nb: caf\xe9\n", 2, "Save the file as UTF-8"),
        (b"a: 1\nb: \x01\n", 2, "U+0001"),
        (b"a: 1\nb: {{ .Values.x }}\n", 2, "quote it"),
        (b"a: 1\nb: *nowhere\n", 2, "has no anchor"),
        (b"a: &a [*a]\n", 1, "has no anchor"),
        (b"a: .inf\n", 1, "Quote it"),
        (b"a:\n\tb: 1\n", 2, "not tabs"),
        (b"```yaml\na: 1\n```\n", 1, "Markdown fence"),
        (b"a:\xc2\xa01\nb: 2\n", 2, "non-breaking space"),
        (b"a: 'open\nb: 1\n", 1, "quotes"),
    ],
)
def test_faults_name_the_line_and_the_remedy(raw, line, words):
    with pytest.raises(YamlError) as caught:
        parse(decode(raw, "f"), "f")
    assert (caught.value.location.file, caught.value.location.line) == ("f", line)
    assert words in str(caught.value)


def test_json_with_escaped_emoji():
    assert parse(json.dumps({"a": "🙂", "b": "\\ud83d"}), "f")[0].data == {"a": "🙂", "b": "\\ud83d"}


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_a_document_has_its_own_text(line_break):
    parts = ["a: äö😀😀😀😀", "b: [", "c: $X", "d: 1"]
    text = f"{line_break}---{line_break}".join(parts)
    documents = [each for each in scan(text, "f") if not isinstance(each, YamlError)]
    assert [each.text.removeprefix("---").strip() for each in documents] == [parts[0], *parts[2:]]
