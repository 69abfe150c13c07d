"""`nearest` names the word that difflib would."""

import difflib
import random

from trainstack.documents import nearest


def test_the_nearest_word_is_difflibs():
    dice = random.Random(0)

    def word():
        return "".join(dice.choices("abcd-é", k=dice.randrange(9)))

    for _ in range(600):
        options, wanted, likeness = [word() for _ in range(12)], word(), dice.choice((0.6, 0.8))
        expected = difflib.get_close_matches(wanted, options, n=1, cutoff=likeness)
        assert nearest(wanted, options, likeness) == next(iter(expected), None), (wanted, options)


def test_case_is_ignored_and_kept():
    assert nearest("trainjb", ["TrainJob", "JobSet"]) == "TrainJob"


def test_of_many_like_names_the_closest_is_found():
    names = [f"torch-distributed-{n}" for n in range(1000)]
    assert [nearest(name.replace("but", "bt"), names) for name in names[::7]] == names[::7]
