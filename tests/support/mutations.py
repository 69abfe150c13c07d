"""Small random edits of Kubernetes objects, like those that people make by mistake."""

import copy

from trainstack.kube.builtin import kubernetes

VALUES = (
    *(
        None,
        True,
        False,
        0,
        1,
        2,
        -1,
        8,
        100,
        600,
        70000,
        2**31,
        10**19,
        0.5,
        [],
        {},
        [None],
        ["a"],
        {"a": "b"},
    ),
    *(
        "",
        "a",
        "node",
        "A",
        "a_b",
        "a.b",
        "-a",
        "a b",
        "a/b",
        "1",
        "true",
        "auto",
        "a" * 21,
        "a" * 64,
        "a" * 254,
    ),
    *(
        "/a",
        "../a",
        "500m",
        "1Gi",
        "1GB",
        "1.5",
        "1e3",
        "-1",
        "Mi",
        "10%",
        "*",
        "None",
        "Always",
        "Never",
        "TCP",
    ),
    *("hf://a/b", "10.0.0.1", "2030-01-31T12:00:00Z", "2030-02-31T12:00:00Z", "YQ==", "InOrder", "é", "a\n"),
)
TYPES = {"string": str, "integer": int, "boolean": bool}
FIXED = {("apiVersion",), ("kind",), ("metadata", "namespace")}
"""Fields that choose the URL."""
GATED = {
    "fileKeyRef",
    "podCertificate",
    "clusterTrustBundle",
    "image",
    "distinctAttribute",
    "tolerations",
    "nodePort",
}
"""In Kubernetes' own kinds, a dry run may drop these unseen. They are never added there."""


def mutate(seed, root, random):
    """A copy of `seed` with one to three edits, and what they were. `root` is its schema's node."""
    data = copy.deepcopy(seed)
    edits = []
    for _ in range(random.choice((1, 1, 1, 2, 3))):
        if places := [place for place in _places(data, ()) if place[0] not in FIXED]:
            path, parent = random.choice(places)
            edit = random.choice(
                (_remove, _replace, _retune, _retune, _misspell, _repeat, _extend, _extend, _extend)
            )
            edits.append((edit.__name__, path, edit(parent, path[-1], root.at(path), random)))
    return data, edits


def _places(value, path):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key), value
        yield from _places(child, (*path, key))


def _remove(parent, key, node, random):
    del parent[key]


def _replace(parent, key, node, random):
    # By a slip, the server lets a list pass for a string that has a format. We refuse it.
    formatted = node and node.type == "string" and node.format
    parent[key] = copy.deepcopy(
        random.choice([each for each in VALUES if not (formatted and type(each) is list)])
    )
    return parent[key]


def _retune(parent, key, node, random):
    parent[key] = _invent(node, random)
    return parent[key]


def _misspell(parent, key, node, random):
    if isinstance(key, int):
        return _remove(parent, key, node, random)
    misspelt = random.choice((key[:-1], f"{key}s", key.lower(), f"{key} ", f"example.com/{key}"))
    parent[misspelt] = parent.pop(key)
    return misspelt


def _repeat(parent, key, node, random):
    items = parent if isinstance(parent, list) else parent[key]
    if not (isinstance(items, list) and items):
        return _extend(parent, key, node, random)
    items.append(copy.deepcopy(random.choice(items)))
    return None


def _extend(parent, key, node, random):
    """Add a field that the schema has, so that fields which no seed uses are tried too."""
    if not (node and node.fields and isinstance(parent[key], dict)):
        return _retune(parent, key, node, random)
    name = random.choice([name for name in _names(node) if (key, name) != ("metadata", "namespace")])
    parent[key][name] = _invent(node.fields[name], random)
    return name, parent[key][name]


def _names(node):
    return sorted(node.fields.keys() - (GATED if node.types is kubernetes.TYPES else set()))


def _invent(node, random, depth=0):
    """A value of the right type, which may well break a limit."""
    if node is None or depth > 8:
        return "a"
    if node.schema.get("enum") and random.random() < 0.8:
        return random.choice(node.schema["enum"])
    if node.type == "array":
        return [_invent(node.items, random, depth + 1) for _ in range(random.choice((0, 1, 1, 1, 2)))]
    if node.values:
        return {random.choice(("a", "cpu", "example.com/b")): _invent(node.values, random, depth + 1)}
    if node.type == "object":
        chosen = [
            *node.required,
            *random.sample(_names(node), min(len(_names(node)), random.randint(0, 2))),
        ]
        return {
            name: _invent(node.fields.get(name), random, depth + 1) for name in chosen if name != "namespace"
        }
    kinds = (TYPES[node.type],) if node.type in TYPES else (int, float, str)
    if depth and random.random() < 0.6:
        return {"string": "a", "boolean": True}.get(node.type, 1)
    return random.choice([value for value in VALUES if type(value) in kinds])
