"""Our strategic merge, by example and against kubectl's."""

import copy
import json
import random

import pytest

from support.commands import run
from trainstack.kube.merge import strategic_merge


def named(*names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize(
    ("original", "patch", "merged"),
    [
        (
            {"nodeSelector": {"a": "1", "b": "1"}},
            {"nodeSelector": {"a": None, "c": "2"}},
            {"nodeSelector": {"b": "1", "c": "2"}},
        ),
        ({"tolerations": [{"key": "a"}]}, {"tolerations": [{"key": "b"}]}, {"tolerations": [{"key": "b"}]}),
        ({"volumes": named("a", "b")}, {"volumes": named("c")}, {"volumes": named("c", "a", "b")}),
        (
            {"volumes": named("a", "b", "c")},
            {"volumes": named("b", "d")},
            {"volumes": named("a", "b", "d", "c")},
        ),
        ({"finalizers": ["a", "b"]}, {"finalizers": ["c", "b"]}, {"finalizers": ["c", "a", "b"]}),
    ],
)
def test_merge_leaves_its_arguments_unchanged(original, patch, merged):
    before = copy.deepcopy((original, patch))
    assert strategic_merge(original, patch) == merged
    assert (original, patch) == before


def random_pod(chance):
    def names():
        return chance.sample("abcdef", chance.randint(1, 5))

    def container(name):
        mounts = [{"name": chance.choice("xy"), "mountPath": f"/{path}"} for path in names()]
        variables = [{"name": variable, "value": chance.choice("12")} for variable in names()]
        return {"name": name, "args": names(), "env": variables, "volumeMounts": mounts}

    spec = {"containers": list(map(container, names())), "imagePullSecrets": named(*names())}
    return {"spec": spec | {"tolerations": [{"key": key} for key in names()]}}


@pytest.mark.parametrize("seed", range(10))
def test_merge_equals_kubectls(program, seed):
    chance = random.Random(seed)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, **random_pod(chance)}
    patch = random_pod(chance)
    flags = ("--local", "-f", "-", "-o", "json", "--patch", json.dumps(patch))
    assert (
        strategic_merge(pod, patch)
        == run(program("kubectl"), "patch", *flags, stdin=json.dumps(pod)).ok().json
    )
