"""Kubernetes' own CEL functions, against a real API server."""

import json

import pytest

from trainstack.kube.schemas import SchemaSet

AMOUNTS = ("1Gi", "1024Mi", "500m", "-2", "0", "1GB")
URLS = ("https://u@a.io:8443/x?k=1&k=2", "http://[::1]/", "/path", "a.io/x")
ADDRESSES = ("10.0.0.1", "127.0.0.1", "0.0.0.0", "::1", "2001:DB8::1", "010.0.0.1", "::ffff:1.2.3.4", "a")
RANGES = ("10.0.0.0/8", "10.1.0.1/16", "::/0", "10.0.0.0", "10.0.0.0/33")
LISTS = ([1, 2, 2], [2, 1], [3], [])
RULES = {
    "isQuantity(self.text)": AMOUNTS,
    "quantity(self.text) == quantity('1Gi')": AMOUNTS,
    "quantity(self.text).isGreaterThan(quantity('1'))": AMOUNTS,
    "quantity(self.text).add(1).sub(quantity('500m')).isLessThan(quantity('1'))": AMOUNTS,
    "quantity(self.text).compareTo(quantity('0')) == sign(quantity('1'))": AMOUNTS,
    "quantity(self.text).isInteger()": AMOUNTS,
    "quantity(self.text).asInteger() > 0": AMOUNTS,
    "quantity(self.text).asApproximateFloat() == 0.5": AMOUNTS,
    "isURL(self.text)": URLS,
    "url(self.text).getScheme() == 'https'": URLS,
    "url(self.text).getHost() == 'a.io:8443' && url(self.text).getPort() == '8443'": URLS,
    "url(self.text).getHostname() in ['a.io', '::1']": URLS,
    "url(self.text).getQuery() == {'k': ['1', '2']}": URLS,
    "isIP(self.text)": ADDRESSES,
    "ip.isCanonical(self.text)": ADDRESSES,
    "ip(self.text).family() == 4": ADDRESSES,
    "ip(self.text).isLoopback() || ip(self.text).isUnspecified()": ADDRESSES,
    "cidr('10.0.0.0/8').containsIP(ip(self.text))": ADDRESSES,
    "isCIDR(self.text)": RANGES,
    "cidr(self.text).containsIP('10.1.2.3')": RANGES,
    "cidr(self.text).containsCIDR('10.2.0.0/16')": RANGES,
    "cidr(self.text) == cidr(self.text).masked()": RANGES,
    "cidr(self.text).prefixLength() == 16 && cidr(self.text).ip() == ip('10.1.0.1')": RANGES,
    "self.list.isSorted()": LISTS,
    "self.list.sum() == 3": LISTS,
    "self.list.min() < self.list.max()": LISTS,
    "self.list.indexOf(2) == self.list.lastIndexOf(2)": LISTS,
    "sets.contains(self.list, [1])": LISTS,
    "sets.equivalent(self.list, [1, 2])": LISTS,
    "sets.intersects(self.list, [3, 4])": LISTS,
}
FIELDS = {
    "text": {"type": "string", "maxLength": 100},
    "list": {"type": "array", "maxItems": 10, "items": {"type": "integer"}},
}
SPEC = {
    "type": "object",
    "properties": {
        f"r{index}": {"type": "object", "properties": FIELDS, "x-kubernetes-validations": [{"rule": rule}]}
        for index, rule in enumerate(RULES)
    },
}
SCHEMA = {"openAPIV3Schema": {"type": "object", "properties": {"spec": SPEC}}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "probes.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Probe", "plural": "probes"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA}],
    },
}


def probe(rule, value):
    spec = {f"r{list(RULES).index(rule)}": {"text" if isinstance(value, str) else "list": value}}
    return {"apiVersion": "example.com/v1", "kind": "Probe", "metadata": {"name": "a"}, "spec": spec}


def accepts(rule, value):
    verdict = SchemaSet(crds=[CRD]).check(probe(rule, value))
    assert not verdict.unchecked
    return not verdict.violations


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_tells_its_values_apart(rule):
    assert {accepts(rule, value) for value in RULES[rule]} == {True, False}


def test_a_call_that_fails_breaks_the_rule():
    (violation,) = SchemaSet(crds=[CRD]).check(probe("quantity(self.text).isInteger()", "1GB")).violations
    assert violation.message.endswith("fails: '1GB' is not a quantity.")


def test_the_verdicts_are_the_servers(cluster, server, tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(CRD))
    cluster.install_crds(tmp_path / "crd.json")
    cases = [(rule, value) for rule, values in RULES.items() for value in values]
    assert [case for case in cases if accepts(*case) != server.create(probe(*case)).accepted] == []
