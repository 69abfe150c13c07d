"""What a check says. Whether its verdicts are right is tested against a real server."""

import copy
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from support.mutations import mutate
from trainstack.documents import format_path, parse, read_file
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.schemas import SchemaSet
from trainstack.trainer.schemas import schema_set
from trainstack.trainer.versions import named as named_version

JOB = "apiVersion: trainer.kubeflow.org/v1alpha1\nkind: TrainJob\nmetadata: {name: a}\n"


def load(text):
    return parse(text, "test.yaml")[0].data


def job(fields):
    return load(f"{JOB}spec: {{runtimeRef: {{name: a}}, {fields}}}")


def pod(container="", spec=""):
    containers = f"containers: [{{name: a, image: a, {container}}}]"
    return load(f"apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec: {{{containers}, {spec}}}")


def named(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, **fields}


def crd(spec_schema, kind="Sweep"):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}}
    versions = [
        {"name": "v1", "served": True, "schema": schema},
        {"name": "v0", "served": False, "schema": schema},
    ]
    return {"spec": {"group": "example.com", "names": {"kind": kind}, "versions": versions}}


def said(data, schemas=None):
    violations = (schemas or schema_set()).check(data).violations
    return [
        f"{each.rule.removeprefix('schema/')} {format_path(each.path)}: {each.message}" for each in violations
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (
            job("trainer: {numNode: 2}"),
            "spec.trainer.numNode: Unknown field 'numNode'. Did you mean 'numNodes'?",
        ),
        (job("numNodes: 2"), "spec.numNodes: Unknown field 'numNodes'. It belongs under 'trainer'."),
        (job("trainer: {suspend: true}"), "It belongs one level up, under 'spec'."),
        (
            job("labels: {}"),
            "It was removed after Trainer 2.1, and this check is for 2.3 (see --trainer-version).",
        ),
        (
            job("trainer: {args: [3e-4]}"),
            "'args[0]' must be a string, not a floating-point number. Put it in quotes.",
        ),
        (job("trainer: {numNodes: '2'}"), "'numNodes' must be an integer, not a string. Remove the quotes."),
        (job("trainer: {command: python}"), "'command' must be a list, not a string."),
        (job("trainer: {resourcesPerNode: {limits: {cpu: 0.5}}}"), 'Write "0.5" or 500m.'),
        (job("trainer: {resourcesPerNode: {limits: {memory: 1GB}}}"), "not '1GB'. Did you mean '1G'?"),
        (load(f"{JOB}spec: {{}}"), "missing-field spec.runtimeRef: 'runtimeRef' is required."),
        (job("") | {"metadata": {"name": "a", "label": {}}}, "Did you mean 'labels'?"),
        (job("") | {"metadata": {"name": 7}}, "wrong-type metadata.name"),
        (job("") | {"metadata": "a"}, "wrong-type metadata: 'metadata' must be a map, not a string."),
        (job("") | {"metadata": {"name": "a_b"}}, "invalid-name metadata.name"),
        (pod("imagePullPolicy: always"), "not 'always'. Did you mean 'Always'?"),
        (
            pod("volumeMounts: [{name: dat, mountPath: /d}]", "volumes: [{name: data}]"),
            "Did you mean 'data'?",
        ),
        (pod("resources: {requests: {nvidia.com/gpu: 1}}"), "needs a limit equal to its request of 1."),
        (pod("", "volumes: [{name: a, secret: {secretName: a, defaultMode: 644}}]"), "needs its leading 0."),
        ({"kind": "Pod"}, "missing-field apiVersion"),
        (
            named("apps/v1", "Deploymnet"),
            "unknown-kind kind: There is no kind 'Deploymnet' in 'apps/v1'. Did you",
        ),
        (
            named("v1", "Deployment"),
            "unknown-kind apiVersion: There is no Deployment in 'v1'. Use apiVersion 'apps/v1'.",
        ),
        (named("batch/v1beta1", "CronJob"), "Use apiVersion 'batch/v1'."),
        (named("extensions/v1beta1", "Ingress"), "Use apiVersion 'networking.k8s.io/v1'."),
        (named("policy/v1beta1", "PodSecurityPolicy"), "unknown-kind kind"),
        (named("kubeflow.org/v1", "TrainJob"), "Use apiVersion 'trainer.kubeflow.org/v1alpha1'."),
        (named("trainer.kubeflow.org/v1alpha1", "Trainjob"), "Did you mean 'TrainJob'?"),
    ],
)
def test_one_mistake_gives_one_violation_with_its_remedy(data, expected):
    (message,) = said(data)
    assert expected in message


@pytest.mark.parametrize(
    "data",
    [
        pod("env: [{name: A, value: a}, {name: A, value: b}], resources: {limits: {cpu: 0.5}}"),
        pod("ports: [{containerPort: 80}, {containerPort: 80}], args: null, imagePullPolicy: ''"),
        job("") | {"metadata": {"generateName": "a" * 70}, "status": {"jobsStatus": 1}},
        job("runtimePatches: [{manager: example.com/a}], trainer: {resourcesPerNode: {limits: {cpu: 0.5}}}"),
    ],
)
def test_what_the_server_tolerates(data):
    assert said(data) == []


def test_a_secrets_value_is_never_shown():
    messages = said(named("v1", "Secret", data={"a": "hunter2!"}, stringData={"b": 271828}))
    assert len(messages) == 2
    assert not [message for message in messages if "hunter2" in message or "271828" in message]


def test_the_input_is_not_changed_and_defaults_are_not_shared():
    given = job("suspend: null, trainer: {env: [{name: A, value: null}]}")
    before = copy.deepcopy(given)
    spec = schema_set().check(given).data["spec"]
    assert given == before
    assert (spec["suspend"], spec["trainer"]) == (False, {"env": [{"name": "A"}]})
    assert spec["runtimeRef"]["kind"] == "ClusterTrainingRuntime"


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("kueue.x-k8s.io/v1beta2", "LocalQueue"),
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("kubeflow.org/v1", "PyTorchJob"),
        ("example.com/v1", "Queue"),
        ("resource.k8s.io/v1beta1", "DeviceClass"),
        ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy"),
    ],
)
def test_a_kind_without_a_schema_is_unchecked(api_version, kind):
    verdict = SchemaSet(crds=[crd({"type": "object"})]).check(named(api_version, kind))
    assert (verdict.violations, verdict.has_schema, len(verdict.unchecked)) == ((), False, 1)


@pytest.mark.parametrize(
    ("api_version", "kind", "remedy"),
    [
        ("example.com/v0", "Sweep", "Use apiVersion 'example.com/v1'."),
        ("example.com/v1", "Swepe", "'Sweep'?"),
    ],
)
def test_a_near_miss_of_a_users_crd_is_an_error(api_version, kind, remedy):
    (message,) = said(named(api_version, kind), SchemaSet(crds=[crd({"type": "object"})]))
    assert message.endswith(remedy)


def ruled(*rules):
    properties = {"size": {"type": "string"}, "count": {"type": "integer", "default": 1}}
    return SchemaSet(
        crds=[crd({"type": "object", "properties": properties, "x-kubernetes-validations": list(rules)})]
    )


def test_a_cel_rule_sees_defaults_and_reports_its_own_message_and_field():
    schemas = ruled(
        {"rule": "self.count > 1", "messageExpression": "'got ' + string(self.count)", "fieldPath": ".count"}
    )
    assert said(named("example.com/v1", "Sweep", spec={}), schemas) == [
        "validation-rule spec.count: 'count' breaks a rule of its CRD: got 1"
    ]


def test_a_cel_rule_that_reads_an_absent_field_fails_as_on_the_server():
    (message,) = said(named("example.com/v1", "Sweep", spec={}), ruled({"rule": "self.size != ''"}))
    assert "needs the field 'size'" in message


@pytest.mark.parametrize("rule", ["isSemver(self.size)", "self.size +", "self.size", "self.size > 1"])
def test_a_rule_that_cannot_be_evaluated_is_unchecked(rule):
    verdict = ruled({"rule": rule}).check(named("example.com/v1", "Sweep", spec={"size": "1Gi"}))
    assert verdict.violations == ()
    assert [f"spec: the rule `{rule}`" in reason for reason in verdict.unchecked] == [True]


@pytest.mark.parametrize(
    "schema", [{"required": "a"}, {"maximum": "3"}, [], {"type": "string", "pattern": "("}, {"properties": 1}]
)
def test_a_broken_crd_leaves_its_objects_unchecked(schema):
    verdict = SchemaSet(crds=[{}, {"spec": []}, crd(schema)]).check(
        named("example.com/v1", "Sweep", spec="a")
    )
    assert (verdict.violations, len(verdict.unchecked)) == ((), 1)


def test_a_field_of_a_later_version_is_named_as_such():
    assert said(job("activeDeadlineSeconds: 1"), schema_set(named_version("2.1"))) == [
        "unknown-field spec.activeDeadlineSeconds: Unknown field 'activeDeadlineSeconds'. "
        "It came with Trainer 2.2, and this check is for 2.1 (see --trainer-version)."
    ]


def test_without_an_operator_nothing_is_known_of_trainer():
    verdict = SchemaSet().check(job("bogus: 1"))
    assert (verdict.violations, verdict.has_schema) == ((), False)


def test_a_train_job_does_not_load_the_cel_engine():
    script = (
        "import sys; from trainstack.trainer.schemas import schema_set;"
        f"assert not schema_set().check({job('trainer: {env: [{name: A}]}')}).violations;"
        "print([name for name in sys.modules if 'cel_expr' in name])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


@pytest.mark.parametrize("file", ["native.yaml", "custom.yaml"])
def test_no_pile_of_mutations_raises_even_in_a_crd(file):
    seeds, random = (
        [document.data for document in read_file(Path(__file__).parent / "seeds" / file)],
        Random(0),
    )
    any_node = TYPES.named("apiextensions.v1.CustomResourceDefinition")
    refused = set()
    for _ in range(150):
        definition, data = seeds[0], random.choice(seeds)
        for _ in range(4):
            definition, data = mutate(definition, any_node, random)[0], mutate(data, any_node, random)[0]
            refused.add(bool(SchemaSet(crds=[definition]).check(data).violations))
    assert refused == {True, False}


@pytest.mark.parametrize(
    ("text", "fits"), [("a", False), ("ab", True), ("abc", True), ("abcd", False), ("ää", True)]
)
def test_the_length_of_text_is_checked_in_maps_and_lists(text, fits):
    word = {"type": "string", "minLength": 2, "maxLength": 3}
    fields = {"one": word, "many": {"type": "array", "items": word}}
    schemas = SchemaSet([crd({"type": "object", "properties": fields})])
    verdict = schemas.check(named("example.com/v1", "Sweep", spec={"one": text, "many": ["ok", text]}))
    paths = [format_path(each.path) for each in verdict.violations]
    assert paths == ([] if fits else ["spec.one", "spec.many[1]"])
