import pytest

from trainstack.documents import ABSENT, Version, differences, merge
from trainstack.documents.trees import FieldChange
from trainstack.documents.version import same_release


def test_maps_merge_lists_replace_and_no_layer_changes():
    below, above = {"a": {"x": 1, "y": [1]}, "b": 1}, {"a": {"x": None, "y": [2]}, "c": None}
    assert merge(below, above) == {"a": {"x": None, "y": [2]}, "b": 1, "c": None}
    assert merge(below, above, null_erases=True) == {"a": {"y": [2]}, "b": 1, "c": None}
    assert below == {"a": {"x": 1, "y": [1]}, "b": 1}


def test_differences_tell_null_from_absent_and_true_from_1():
    old, new = {"a": None, "b": 1, "c": [1]}, {"b": True, "c": [1, 2]}
    changes = [(("a",), None, ABSENT), (("b",), 1, True), (("c", 1), ABSENT, 2)]
    assert list(differences(old, new)) == [FieldChange(*each) for each in changes]
    whole = differences(old["c"], new["c"], by_item=lambda old, new: False)
    assert list(whole) == [FieldChange((), [1], [1, 2])]


@pytest.mark.parametrize(
    ("text", "numbers"), [("v1.33.2-eks-1", (1, 33, 2)), ("2.10", (2, 10)), ("latest", None), (None, None)]
)
def test_versions(text, numbers):
    assert Version.parse(text) == numbers


def test_a_release_candidate_is_another_release():
    assert same_release("v2.3.0", "2.3.0+build")
    assert not same_release("2.3.0", "2.3.0-rc.1")
