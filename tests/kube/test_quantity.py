from random import Random

import pytest

from trainstack.kube.quantity import Quantity, QuantityError, canonical, parse, try_parse


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (0.5, "500m"),
        ("0.5Gi", "512Mi"),
        ("1.5Gi", "1536Mi"),
        ("2048Mi", "2Gi"),
        ("1000m", "1"),
        (4000, "4k"),
        ("12e6", "12e6"),
        ("1e4", "10e3"),
        ("0.0000000001", "1n"),
        ("-0.25", "-250m"),
        ("0Gi", "0"),
    ],
)
def test_canonical_form(given, written):
    assert canonical(given) == written


def test_arithmetic_is_exact_and_keeps_the_first_notation():
    assert str(sum([parse("100m")] * 3, Quantity())) == "300m"
    assert str(Quantity() + parse("1Gi") + parse(1024**3)) == "2Gi"
    assert str(parse("512Mi") * 4) == "2Gi"
    assert parse("1Ki") == parse(1024) > parse("1k")
    assert (parse("1001m").value, parse("1001m").milli, parse("1001m").is_whole) == (2, 1001, False)


@pytest.mark.parametrize(
    "given", ["", "1 Gi", "1K", "1e1.5", "1e999999999", "9" * 5000, True, None, [], float("nan")]
)
def test_what_is_not_a_quantity(given):
    assert try_parse(given) is None


@pytest.mark.parametrize(("given", "meant"), [("16GB", "16G"), ("16gi", "16Gi"), ("16 GiB", "16Gi")])
def test_the_error_suggests_a_spelling(given, meant):
    with pytest.raises(QuantityError, match=f"Did you mean '{meant}'"):
        parse(given)


def test_reading_and_writing_agree_with_a_real_server(server):
    random = Random(0)
    parts = (
        ("", "", "+"),
        ("", "0", "1", "01", "8", "15", "1000", "1024", "1536", "123456789012"),
        ("", "", ".", ".0", ".5", ".500", ".001", ".0000000001"),
        ("", "", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "Ei", "e3", "E-2", "e+4", "K", "GB", "e"),
    )
    for text in sorted({"".join(map(random.choice, parts)) for _ in range(400)}):
        pod = {
            "containers": [{"name": "a", "image": "a"}],
            "volumes": [{"name": "a", "emptyDir": {"sizeLimit": text}}],
        }
        answer = server.create(
            {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": {"spec": pod}}
        )
        assert answer.accepted == (try_parse(text) is not None), text
        if answer.accepted:
            stored = answer.body["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
            assert canonical(canonical(text)) == stored, text  # It is written twice: to storage, then to us.
