"""A log's lines, however its bytes arrive."""

import random

import pytest

from trainstack.resident.client import ApiError
from trainstack.resident.recorder.excerpts import HEAD_BYTES, TAIL_BYTES, Excerpt, lines_in, restored
from trainstack.resident.recorder.streams import LONGEST_LINE, NoLog, Source, lines_of

LOG = b"1970-01-01T00:00:01.000000005Z a b\n1970-01-01T01:00:01.5+01:00 \n1970-01-01T00:00:02Z \xff\r\n"
LINES = [(10**9 + 5, b"a b"), (15 * 10**8, b""), (2 * 10**9, b"\xff\r")]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_lines_have_their_times_and_none_comes_twice(size):
    chunks = [LOG[at : at + size] for at in range(0, len(LOG), size)]
    assert list(lines_of(chunks)) == LINES
    assert list(lines_of(chunks, after=LINES[0][0])) == LINES[1:]


def test_a_line_that_never_ends_comes_in_pieces():
    chunks = [b"1970-01-01T00:00:01Z ", *[b"x" * 1000] * 100]
    pieces = [text for _, text in lines_of(chunks)]
    assert (b"".join(pieces), max(map(len, pieces)) < 2 * LONGEST_LINE) == (b"x" * 100_000, True)


def test_the_kubelets_own_words_are_no_line():
    with pytest.raises(NoLog, match="unable to retrieve"):
        list(lines_of([b"unable to retrieve container logs for containerd://1"]))


@pytest.mark.parametrize(("last", "is_whole"), [(None, True), (ApiError(404, "gone"), False)])
def test_a_broken_stream_goes_on_where_it_was(last, is_whole):
    first_line = LOG.partition(b"\n")[0] + b"\n"
    answers = [(first_line + b"1970-01-", TimeoutError()), (LOG, ConnectionError()), (b"", last)]
    asked, seen = [], []

    class Api:
        def chunks(self, path, query, seconds):
            asked.append(query.get("sinceTime"))
            text, error = answers.pop(0)
            yield text
            if error:
                raise error

    assert Source("ns", "pod", "node", has_ended=True).follow(Api(), 0, seen.append) == is_whole
    assert (seen, asked) == (LINES, [None, "1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z"])


@pytest.mark.parametrize("seed", range(5))
def test_an_excerpt_is_a_start_an_end_and_a_count_of_the_rest(seed):
    dice, excerpt = random.Random(seed), Excerpt()
    lines = [(at, b"x" * dice.choice([0, 30, 300, 9000])) for at in range(1, dice.choice([5, 500]))]
    for line in lines:
        excerpt.add(line)
        if dice.random() < 0.1:
            excerpt = restored(excerpt.as_stored({}))[0]
    head, tail = list(lines_in(excerpt.head)), list(lines_in(excerpt.tail))
    assert (head, tail) == (lines[: len(head)], lines[len(head) + excerpt.cut :])
    assert len(excerpt.head) <= HEAD_BYTES and len(excerpt.tail) <= TAIL_BYTES
