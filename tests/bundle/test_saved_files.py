"""Catalog and recipe files as people save them, and as they break them."""

import copy
import os
import random

import pytest

from support.catalogs import config_map
from support.commands import read_files, write_files
from trainstack.documents import API_VERSION, dump

REF = {
    "name": "extra",
    "version": "1.2.3",
    "valuesFile": "more.yaml",
    "overrides": {"a": {"b": [1]}},
    "manifestFiles": ["manifests/m.yaml", "manifests/t.yaml.j2"],
    "dependencyRefs": ["app"],
}
FILES = {
    "d/registry.yaml": {
        "apiVersion": API_VERSION,
        "kind": "ComponentRegistry",
        "components": [
            {"name": "app", "valueOverrideKeys": ["a"], "helm": {"defaultNamespace": "n"}},
            {
                "name": "extra",
                "helm": {"defaultRepository": "oci://example.test/c", "defaultChart": "x"},
                "nodeScheduling": {"system": {"nodeSelectorPaths": ["a.nodes"], "tolerationPaths": ["t"]}},
            },
        ],
    },
    "d/overlays/base.yaml": {
        "kind": "RecipeMetadata",
        "metadata": {"name": "base"},
        "spec": {
            "defaults": {"os": "linux"},
            "requires": {"service": "any"},
            "aliases": {"service": {"cloud": "eks"}},
            "componentRefs": [{"name": "app"}],
        },
    },
    "d/overlays/eks.yaml": {
        "kind": "RecipeMetadata",
        "metadata": {"name": "eks"},
        "spec": {
            "base": "base",
            "criteria": {"service": "eks", "machine": "big"},
            "constraints": [{"name": "K8s.server.version", "value": ">= 1.30"}],
            "notices": ["café"],
            "componentRefs": [REF],
        },
    },
    "d/more.yaml": {"text": "two\nlines\n"},
    "d/manifests/m.yaml": config_map("m", data={"a": "two\nlines\n"}),
    "d/manifests/t.yaml.j2": config_map("t", data={"a": "{{ criteria.os }}"}),
    "recipe.yaml": {
        "kind": "Recipe",
        "spec": {
            "catalog": "d",
            "criteria": {"service": "Cloud"},
            "set": ["extra:a.c[0]=1"],
            "workloadNamespaces": ["w"],
            "scheduling": {"system": {"nodeSelector": {"k": "v"}, "tolerations": [{"key": "k"}]}},
        },
    },
}
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "comments": lambda text: f"# above\n{text}# below\n".encode(),
    "leading ---": lambda text: f"---\n{text}".encode(),
    "empty documents": lambda text: f"---\n# nothing\n---\n{text}---\n".encode(),
}
JUNK = [
    None, True, 0, -1, 1.5, "", "x", "../x", "a\nb", "a\0", "{{", "a[", "any", "base", "app", [],
    [None], [1], [[]], [{}], {}, {"name": 1}, {"a": None},
]  # fmt: skip


def save(folder, files, saved=str.encode):
    return write_files(folder, {name: saved(dump(data)) for name, data in files.items()})


@pytest.mark.parametrize("form", SAVED)
def test_the_result_is_the_same(cli, tmp_path, form):
    for name, saved in (("plain", str.encode), ("saved", SAVED[form])):
        cli("bundle", "recipe.yaml", "-o", "b", cwd=save(tmp_path / name, FILES, saved)).ok()
    assert cli("diff", tmp_path / "plain/b", tmp_path / "saved/b").ok().out == ""
    if form in ("BOM", "CRLF", "UTF-16"):
        assert read_files(tmp_path / "saved/b") == read_files(tmp_path / "plain/b")


def slots(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from slots(child)


def mutated(rng, original):
    changed = copy.deepcopy(original)
    holder, key = rng.choice(list(slots(changed)))
    if rng.random() < 0.2 and holder is not changed:
        del holder[key]
    elif rng.random() < 0.1 and holder is not changed and isinstance(holder, dict):
        holder[f"{key} x"] = holder.pop(key)
    else:
        holder[key] = rng.choice(JUNK)
    return changed


def test_no_mutated_catalog_gives_a_traceback(cli, tmp_path):
    rng, codes = random.Random(7), set()
    for _ in range(int(os.environ.get("TRAINSTACK_TEST_MUTATIONS", "400"))):
        files = mutated(rng, FILES)
        save(tmp_path, files)
        if rng.random() < 0.2:
            file = tmp_path / rng.choice(list(files))
            raw = bytearray(file.read_bytes())
            raw[rng.randrange(len(raw))] = rng.choice(b"\t\n:[]{}&*!%'\"\xff\x00")
            file.write_bytes(raw)
        result = cli("bundle", "recipe.yaml", "-o", "b", cwd=tmp_path)
        assert result.code == 0 or "error: " in result.err
        codes.add(result.code)
    assert codes == {0, 1, 2}
