"""`trainstack render`: its inputs, its outputs and its failures."""

import base64
import copy
import json
import pickle
import stat

import pytest
import yaml
from cryptography.hazmat.primitives import serialization

from support import ROOT
from trainer.made import SHM, env, gpus, mpi_runtime, patch, replicated, runtime, train_job
from trainstack import api
from trainstack.documents import dig, dump_all, read_file

MPI = dump_all([mpi_runtime(), train_job(numNodes=3, command=["mpirun", "a b"], resourcesPerNode=gpus(4))])
EXAMPLES = [
    path
    for path in sorted((ROOT / "examples").rglob("*.yaml"))
    if any(dig(document.data, "kind") == "TrainJob" for document in read_file(path))
]


def kinds(objects):
    return [each["kind"] for each in objects]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def node(job_set, job=0):
    return job_set["spec"]["replicatedJobs"][job]["template"]["spec"]["template"]["spec"]["containers"][0]


def test_there_is_an_example_of_each_kind():
    assert {path.stem for path in EXAMPLES} >= {
        "torch",
        "deepspeed",
        "flux-cpu",
        "flux-gpu",
        "flux-interactive",
    }


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_clean_and_renders(cli, default_bundle, example):
    cli("lint", example, "--strict", "--complete", "--bundle", default_bundle).ok()
    result = cli("render", example, "--bundle", default_bundle).ok()
    assert kinds(result.objects)[-1] == "JobSet"
    # An example may bring a volume claim.
    assert [line for line in result.err.splitlines() if "not Trainer's are left out" not in line] == []


def test_yaml_and_json_hold_the_same_objects(cli):
    as_json = cli("render", "-", "--no-secrets", "--format", "json", stdin=MPI).ok().json
    objects = cli("render", "-", "--no-secrets", stdin=MPI).ok().objects
    assert as_json == {"apiVersion": "v1", "kind": "List", "items": objects}
    assert kinds(objects) == ["ConfigMap", "JobSet"]
    assert not any("namespace" in each["metadata"] for each in objects)


def test_each_run_makes_a_new_ssh_key_pair(cli):
    first, second = (cli("render", "-", stdin=MPI).ok().objects[1]["data"] for _ in range(2))
    private = serialization.load_pem_private_key(base64.b64decode(first["ssh-privatekey"]), None)
    assert private.public_key() == serialization.load_ssh_public_key(base64.b64decode(first["ssh-publickey"]))
    assert first != second


def test_a_file_with_a_key_is_private_even_if_it_was_not(cli, tmp_path):
    file = tmp_path / "out.yaml"
    file.touch()
    file.chmod(0o644)
    cli("render", "-", "--no-secrets", "-o", file, stdin=MPI).ok()
    assert mode(file) == 0o644
    assert cli("render", "-", "-o", file, stdin=MPI).ok().out == ""
    assert mode(file) == 0o600
    assert kinds(document.data for document in read_file(file)) == ["ConfigMap", "Secret", "JobSet"]


def test_a_folder_has_the_secret_in_a_file_of_its_own(cli, tmp_path):
    cli("render", "-", "-o", tmp_path / "out", stdin=MPI).ok()
    files = {path.name: kinds(each.data for each in read_file(path)) for path in (tmp_path / "out").iterdir()}
    assert files == {"train.jobset.yaml": ["ConfigMap", "JobSet"], "train.secret.yaml": ["Secret"]}
    assert mode(tmp_path / "out" / "train.secret.yaml") == 0o600


def test_a_json_suffix_chooses_the_format(cli, tmp_path):
    cli("render", "-", "-o", tmp_path / "out.json", stdin=MPI).ok()
    assert read_file(tmp_path / "out.json")[0].data["kind"] == "List"


def test_an_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "job.yaml").write_text(MPI)
    result = cli("render", "job.yaml", "-o", "./job.yaml", cwd=tmp_path)
    assert (result.code, (tmp_path / "job.yaml").read_text()) == (2, MPI)
    assert "one of the inputs" in result.err


def test_the_summary(cli):
    assert cli("render", "-", "--summary", stdin=MPI).ok().out == (
        "TRAINJOB  RUNTIME  PODS                    PROCESSES   GPUS  COMMAND\n"
        "train     rt       3 (1 launcher, 2 node)  12 (3 x 4)  12    mpirun 'a b'\n"
    )
    [row] = cli("render", "-", "--summary", "--format", "json", stdin=MPI).ok().json
    assert (row["pods"], row["processes"], row["gpus"], row["command"]) == (3, 12, 12, ["mpirun", "a b"])


def test_findings_go_to_stderr_and_leave_the_status_alone(cli):
    result = cli("render", "-", stdin=dump_all([runtime(), train_job(name="a" * 60)])).ok()
    assert kinds(result.objects) == ["JobSet"]
    assert "[job/name-too-long]" in result.err


def test_a_deadline_that_is_lost_is_named(cli):
    job = train_job(spec={"activeDeadlineSeconds": 60})
    assert "activeDeadlineSeconds" in cli("render", "-", stdin=dump_all([runtime(), job])).ok().err


def test_what_the_flux_objects_correct_is_a_note(cli):
    job = train_job(numProcPerNode=8, resourcesPerNode=gpus(8), command=["solver"])
    [line] = cli("render", "-", stdin=dump_all([runtime("flux"), job])).ok().err.splitlines()
    assert line.startswith("note: ")
    assert "job/flux-gpus, job/flux-num-nodes" in line


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (train_job("tr", name="bad"), "There is no ClusterTrainingRuntime 'tr'"),
        (train_job(name="bad", numNodes="two"), "[schema/wrong-type]"),
        (train_job(name="bad", env=env(PET_NNODES="2")), "[admission/reserved-env]"),
        (train_job(name="bad", spec=patch("worker")), "[job/patch-target]"),
        (train_job(), "has this name too"),
        (train_job(name=None, metadata={"generateName": "bad-"}), "generateName"),
        (train_job(name="bad") | {"kind": "Trainjob"}, "[schema/unknown-kind]"),
        (
            train_job(
                name="bad", numNodes="two", metadata={"annotations": {"trainstack/ignore": "schema/*"}}
            ),
            "suppression",
        ),
    ],
)
def test_one_bad_job_stops_all_output(cli, tmp_path, bad, cause):
    result = cli("render", "-", "-o", tmp_path / "out", stdin=dump_all([runtime(), train_job(), bad]))
    assert (result.code, result.out, list(tmp_path.iterdir())) == (1, "", [])
    assert cause in result.err


def test_a_refused_runtime_matters_only_if_a_job_uses_it(cli):
    objects = [runtime(), runtime("torch", replicated(replicas=2), name="bad")]
    assert cli("render", "-", stdin=dump_all([*objects, train_job()])).ok().err == ""
    result = cli("render", "-", stdin=dump_all([*objects, train_job("bad")]))
    assert result.code == 1
    assert "[admission/replicas]" in result.err


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (("-",), "a: [", "<stdin>:"),
        (("-",), "", "no TrainJob"),
        (("-",), dump_all([runtime()]), "no TrainJob"),
        (("missing.yaml",), "", "no such file"),
        (("-", "--bundle", "."), MPI, "not a bundle"),
        (("-", "--trainer-version", "2.1"), MPI, "Choose 2.2 or later"),
        (("-", "--trainer-version", "3"), MPI, "unknown Trainer version"),
    ],
)
def test_unusable_input_exits_2(cli, tmp_path, arguments, text, cause):
    result = cli("render", *arguments, stdin=text, cwd=tmp_path)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_the_bundle_sets_the_version_and_the_flag_overrides_it(cli, tmp_path):
    cli("bundle", "h100-eks-training", "--trainer-version", "2.2", "-o", tmp_path / "b").ok()
    job = dump_all([train_job("torch-distributed-fullnode", resourcesPerNode=gpus(8))])

    def limits(*flags):
        return node(cli("render", "-", "--bundle", tmp_path / "b", *flags, stdin=job).ok().objects[0])[
            "resources"
        ]["limits"]

    assert limits() == {"nvidia.com/gpu": "8"}
    assert limits("--trainer-version", "2.3") == {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32"}


def test_trainer_2_4_gives_the_image_and_resources_to_mpi_nodes(cli):
    text = dump_all(
        [mpi_runtime(as_node=False), train_job(numNodes=2, image="mine:1", resourcesPerNode=gpus(8))]
    )
    job_set = cli("render", "-", "--trainer-version", "2.4", stdin=text).ok().objects[-1]
    assert [(each["image"], each["resources"]) for each in (node(job_set, 0), node(job_set, 1))] == [
        ("mine:1", {}),
        ("mine:1", gpus("8")),
    ]
    assert {"name": "PRTE_MCA_prte_set_default_slots", "value": "8"} in node(job_set)["env"]


def test_trainer_2_4_keeps_an_unnamed_port_and_needs_no_trainer_spec(cli):
    job = train_job()
    del job["spec"]["trainer"]
    text = dump_all([runtime("torch", replicated(ports=[{"containerPort": 6006}])), job])
    container = node(cli("render", "-", "--trainer-version", "2.4", stdin=text).ok().objects[0])
    assert [port["containerPort"] for port in container["ports"]] == [6006, 29500]
    assert container["env"][0] == {"name": "PET_NNODES", "value": "1"}


@pytest.mark.parametrize("policy", ["torch", "jax", "xgboost", "flux"])
def test_jobs_on_one_runtime_do_not_affect_each_other(cli, policy):
    shared = runtime(policy, replicated(env=env(A="runtime"), resources=gpus(2), **SHM))
    changes = patch(volumes=[{"name": "more", "emptyDir": {}}], nodeSelector={"a": "b"})
    noisy = train_job(name="noisy", spec=changes, numNodes=5, env=env(A="1", B="2"), resourcesPerNode=gpus(4))

    def last(*jobs):
        return cli("render", "-", "--no-secrets", stdin=dump_all([shared, *jobs])).ok().objects[-1]

    assert last(noisy, train_job()) == last(train_job())


def test_the_function_returns_a_list_that_has_all_that_the_command_prints(cli, tmp_path):
    file = tmp_path / "job.yaml"
    job = train_job(spec={"activeDeadlineSeconds": 60}, numProcPerNode=3, resourcesPerNode=gpus(8))
    file.write_text(
        dump_all([runtime("torch", replicated(envFrom=[{"secretRef": {"name": "s"}}], **SHM)), job])
    )
    rendered, printed = api.render(file), cli("render", file).ok()

    assert rendered == printed.objects == json.loads(json.dumps(rendered))
    assert yaml.safe_dump(rendered) == yaml.dump(rendered) == yaml.safe_dump(printed.objects)
    assert copy.deepcopy(rendered) == pickle.loads(pickle.dumps(rendered)) == rendered
    assert (rendered.as_text(), list(rendered.warnings)) == (printed.out, printed.err.splitlines())
    assert rendered.as_text(summary=True) == cli("render", file, "--summary").ok().out
    assert [each.rule for each in rendered.findings] == ["job/processes-and-gpus"]
    assert [each.reason for each in rendered.unchecked] == [
        "whether the Secret 's' exists; --complete checks that"
    ]
    assert rendered.notes == (
        "Only Trainer enforces activeDeadlineSeconds, so these objects have no deadline.",
    )


def test_its_error_has_all_that_the_command_prints(cli, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(dump_all([train_job()]))
    with pytest.raises(api.RefusedError) as refusal:
        api.render(file)
    printed = cli("render", file)
    assert (printed.code, printed.out, printed.err.splitlines()) == (1, "", list(refusal.value.warnings))
