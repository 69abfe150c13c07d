"""Whom `accept` pairs, and whom it names, on clusters of any size."""

import itertools
import random

import pytest

from trainstack.cluster.accept.rounds import PairTrial, Zone


def play(count, *, slow=(), broken=(), floor=None, link=None):
    """The rounds that it took, and each verdict that is no pass."""
    zone, noise = Zone(map(str, range(count)), floor), random.Random(count)

    def trial(pair):
        members = set(map(int, pair))
        if members & set(broken) or members == link:
            return PairTrial(pair, error="no result.")
        return PairTrial(pair, noise.uniform(380, 420) / (4 if members & set(slow) else 1), "NCCL over IB")

    rounds = 0
    while pairs := zone.next_pairs():
        names = list(itertools.chain(*pairs))
        assert len(names) == len(set(names)), "a node is in two jobs at once"
        zone.add([trial(pair) for pair in pairs])
        rounds += 1
    verdicts = {int(node): zone.verdict(node) for node in zone.nodes}
    return rounds, {
        node: (status, text.partition(".")[0])
        for node, (status, text) in verdicts.items()
        if status != "pass"
    }


SLOW, BROKEN = ("fail", "It is slow"), ("fail", "It is broken")


@pytest.mark.parametrize("count", range(3, 10))
def test_any_one_bad_node_is_named(count):
    for node in range(count):
        assert play(count, slow=[node])[1] == {node: SLOW}
        assert play(count, broken=[node])[1] == {node: BROKEN}


@pytest.mark.parametrize("count", range(5, 10))
def test_any_two_bad_nodes_are_named(count):
    for first, second in itertools.permutations(range(count), 2):
        assert play(count, slow=[first], broken=[second])[1] == {first: SLOW, second: BROKEN}


def test_two_slow_nodes_of_four_are_named():
    for slow in itertools.combinations(range(4), 2):
        assert play(4, slow=slow)[1] == dict.fromkeys(slow, SLOW)


@pytest.mark.parametrize("count", [64, 1001, 5000])
def test_the_rounds_do_not_grow_with_the_cluster(count):
    bad = random.Random(count).sample(range(count), count // 10)
    rounds, named = play(count, slow=bad[::2], broken=bad[1::2])
    assert named == dict.fromkeys(bad[::2], SLOW) | dict.fromkeys(bad[1::2], BROKEN)
    assert rounds <= 3
    assert play(count) == (1 + count % 2, {})


@pytest.mark.parametrize("count", [2, 5, 5000])
def test_where_all_fail_no_node_is_blamed(count):
    for rounds, named in (play(count, broken=range(count)), play(count, floor=500)):
        assert rounds <= 5
        assert {(status, text.split()[1]) for status, text in named.values()} == {("fail", "failed")}
        assert len(named) == count


def test_a_bad_link_is_a_warning_on_both_ends():
    assert {node: status for node, (status, _) in play(16, link={0, 1})[1].items()} == {0: "warn", 1: "warn"}


def test_a_node_without_a_peer():
    assert play(1, floor=100) == (1, {0: ("warn", "Its sums are right")})
