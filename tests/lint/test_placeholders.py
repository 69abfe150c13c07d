"""`${VAR}` placeholders are unchecked fields, and hide nothing else."""

import pytest

from support.commands import write_files
from support.linting import as_yaml, found, job, lint_json, manifest

JOB = """\
apiVersion: batch/v1
kind: Job
metadata: { name: train-${RUN}, namespace: ${NAMESPACE:-default} }
spec:
  parallelism: $NODES
  suspend: ${SUSPEND}
  template:
    spec:
      restartPolicy: ${POLICY}
      nodeSelector:
        ${POOL_LABEL}: "${POOL}"
      containers:
        - name: train
          image: ${REGISTRY}/train:${TAG}
          command: [bash, -c, 'echo ${HOME}']
          resources:
            requests: {memory: 100Gi}
            limits:
              memory: ${MEMORY}Gi
              nvidia.com/gpu: ${GPUS}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes:
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: ${SHM}}}
"""
TRAIN_JOB = """\
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: train}
spec:
  runtimeRef: {name: torch-distributed-fullnode}
  trainer:
    numNodes: ${NODES}
    numProcPerNode: 8
    command: [torchrun, train.py]
    resourcesPerNode:
      limits:
        nvidia.com/gpu: ${GPUS}
"""


def test_the_fields_are_listed_as_unchecked():
    report = lint_json("-", stdin=JOB)
    (gap,) = report["unchecked"]
    assert (report["findings"], report["checked"], gap["object"]) == ([], 1, "Job/train-${RUN}")
    assert "'namespace' (${NAMESPACE}), 'parallelism' ($NODES)" in gap["reason"]
    assert "HOME" not in gap["reason"]


def test_each_is_an_error_if_the_inputs_are_complete():
    report = found("-", "--complete", stdin=JOB, keys=("rule", "line"))
    assert report == [("yaml/placeholder", line) for line in (3, 3, 5, 6, 9, 10, 10, 14, 19, 20, 23)]


@pytest.mark.parametrize(
    ("right", "wrong", "rule"),
    [
        ("name: train\n", "name: Train\n", "schema/invalid-name"),
        ("command:", "comand:", "schema/unknown-field"),
        ("suspend:", "suspnd:", "schema/unknown-field"),
        ("100Gi", "100GB", "schema/invalid-quantity"),
        ("suspend: ${SUSPEND}", "suspend: [${SUSPEND}", "yaml/syntax"),
    ],
)
def test_other_faults_of_the_object_are_found(right, wrong, rule):
    assert found("-", stdin=JOB.replace(right, wrong)) == [rule]


def test_a_job_rule_applies_if_no_placeholder_decides_it():
    text = JOB.replace("mountPath: /dev/shm", "mountPath: /tmp")
    assert found("-", stdin=text) == []
    assert found("-", stdin=text.replace("${GPUS}", "8")) == ["job/no-shared-memory"]


def test_nothing_is_concluded_from_the_value_that_stands_in(default_bundle):
    assert found("-", "--bundle", default_bundle, stdin=TRAIN_JOB) == []
    too_many = TRAIN_JOB.replace("${GPUS}", "16").replace("PerNode: 8", "PerNode: 16")
    assert found("-", "--bundle", default_bundle, stdin=too_many) == ["job/exceeds-machine"]


@pytest.mark.parametrize(
    "item",
    [
        job(container={"command": ["/bin/sh", "-c", "${COMMAND}"]}),
        job(container={"args": ["--rank=${RANK}"]}),
        job(container={"env": [{"name": "PATH", "value": "$PATH:/opt"}, {"name": "A", "value": "$(B)"}]}),
        manifest("ConfigMap", "a", data={"run.sh": "set -e\ncd ${HOME}\n", "flux": "$${KEPT}"}),
    ],
)
def test_a_script_is_plain_text(item):
    report = lint_json("-", "--complete", stdin=as_yaml(item))
    assert (report["findings"], report["unchecked"]) == ([], [])


def test_a_placeholder_for_whole_lines():
    text = JOB.partition("      volumes:")[0] + "      ${VOLUMES}\n      hostPID: 3\n"
    report = lint_json("-", stdin=text)
    assert [each["path"] for each in report["findings"]] == ["spec.template.spec.hostPID"]
    assert [each["line"] for each in report["unchecked"]] == [1, 22]


def test_render_refuses_them(cli, default_bundle, tmp_path):
    write_files(tmp_path, {"job.yaml": TRAIN_JOB})
    result = cli("render", tmp_path / "job.yaml", "--bundle", default_bundle)
    assert (result.code, result.out) == (1, "")


def test_a_blank_in_double_braces_makes_a_template():
    text = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  token: {{TOKEN}}\n"
    report = lint_json("-", stdin=text)
    assert (report["findings"], len(report["unchecked"])) == ([], 1)
    assert found("-", stdin=text.replace("TOKEN", "token")) == ["yaml/syntax"]


@pytest.mark.parametrize("blank", ["<my-team>", "<YOUR TEAM>", "<a>-<b>", "__TEAM__", "$TEAM"])
def test_a_blank_is_a_placeholder_outside_free_text(blank):
    made = job(namespace=blank, container={"args": [blank]})
    made["spec"]["parallelism"] = blank
    text = as_yaml(made, manifest("Secret", "a", data={"token": blank}))
    report = lint_json("-", stdin=text)
    assert (report["findings"], len(report["unchecked"])) == ([], 2)
    assert lint_json("-", stdin=as_yaml(manifest("ConfigMap", "a", data={"a": blank})))["unchecked"] == []
    assert found("-", "--complete", stdin=as_yaml(manifest("Secret", "a", data={"token": blank}))) == [
        "schema/invalid-value"
    ]
    assert found("-", stdin=text.replace("Never", "Nope")) == ["schema/invalid-value"]


def test_the_text_around_a_blank_is_checked_elsewhere_than_in_its_field():
    assert found("-", stdin=as_yaml(job(namespace="team-<user>", pod={"hostname": "A"}))) == [
        "schema/invalid-name"
    ]
    assert lint_json("-", stdin=as_yaml(job(container={"workingDir": "(?P<a>.*)"})))["unchecked"] == []


def test_a_word_in_capitals_is_no_blank_where_a_name_belongs():
    assert found("-", stdin=as_yaml(job(pod={"serviceAccountName": "KSA_NAME"}))) == ["schema/invalid-name"]


def test_a_word_in_capitals_is_a_blank_where_a_number_belongs():
    made = job(container={"resources": {"limits": {"memory": "MEMORY_SIZE"}}})
    made["spec"]["parallelism"] = "NUM_NODES"
    report = lint_json("-", stdin=as_yaml(made))
    assert (report["findings"], [each["reason"] for each in report["unchecked"]]) == (
        [],
        ["fields with placeholders: 'memory' (${MEMORY_SIZE}), 'parallelism' (${NUM_NODES})"],
    )
    assert found("-", "--complete", stdin=as_yaml(made)) == ["schema/invalid-quantity", "schema/wrong-type"]
    assert found("-", stdin=as_yaml(made).replace("NUM_NODES", "TWO")) == ["schema/wrong-type"]
