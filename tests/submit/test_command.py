"""`submit -- COMMAND`, as a member, on a real API server with no controllers."""

import json
import random
import re
import shlex

import pytest

from support.commands import trainstack, write_files
from support.linting import found
from support.submitting import archive_of
from trainstack import api
from trainstack.cluster.connection import Connection, Refused
from trainstack.cluster.submit import writer
from trainstack.documents import dump_all

GPU = "nvidia.com/gpu"


@pytest.fixture
def stored(cluster, logins):
    """The team's TrainJobs and snapshots. There are none at first."""
    own = ("trainjobs,configmaps", "-n", "llm", "-l", "trainstack.io/submit")
    cluster.kubectl("delete", *own).ok()
    return lambda: (cluster.get(*own) or {"items": []})["items"]


def names(objects, kind):
    return [each["metadata"]["name"] for each in objects if each["kind"] == kind]


@pytest.mark.parametrize(
    ("words", "runtime", "resources"),
    [
        ("--nodes 2 -- torchrun train.py", "torch-distributed-fullnode", None),
        ("--gpus 8 -- python train.py mpirun", "torch-distributed-fullnode", None),
        ("--gpus 2 -- torchrun train.py", "torch-distributed", {"limits": {GPU: 2}}),
        ("--gpus 0 -- python train.py", "torch-distributed", None),
        ("--nodes 2 -- /opt/mpi/bin/mpirun python train.py", "mpi-distributed-fullnode", None),
        ("--nodes 2 --gpus 0 -- env A=1 mpiexec python train.py", "mpi-distributed", None),
        ("--runtime jax-distributed --gpus 1 -- python train.py", "jax-distributed", {"limits": {GPU: 1}}),
        ("--runtime flux-launch -- python train.py", "flux-launch", None),
        ("--nodes 2 -- srun python train.py", "flux-launch-fullnode", None),
    ],
)
def test_the_runtime_fits_the_command_and_the_gpus(submit, words, runtime, resources):
    result = submit("--dry-run", *words.split()).ok()
    spec = result.objects[-1]["spec"]
    assert spec["runtimeRef"] == {"name": runtime, "kind": "TrainingRuntime"}
    assert spec["trainer"].get("resourcesPerNode") == resources
    assert f"the team's runtime {runtime}," in result.err


def test_a_team_without_volumes_gets_the_clusters_runtime_and_is_told(submit):
    result = submit("--dry-run", "--", "deepspeed", "train.py", team="vision").ok()
    spec = result.objects[-1]["spec"]
    assert spec["runtimeRef"] == {"name": "torch-distributed-fullnode", "kind": "ClusterTrainingRuntime"}
    assert "deepspeed-runtime" in spec["trainer"]["image"]
    assert "what it writes there goes with each pod" in result.err


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        ((), "/mnt/home/trainstack-runs/"),
        (["--volume=data"], "/data/"),
        (["--volume=none"], "/trainstack/code"),
    ],
)
def test_the_job_runs_on_a_volume_that_it_can_write_to(trial, flags, folder):
    assert trial(*flags, "--", "python", "train.py")[-1]["spec"]["trainer"]["command"][2].startswith(folder)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("", "there is nothing to run"),
        ("python train.py", "python: no such Slurm script. To run a command, put `--` before it"),
        ("train.py", "train.py:1: a Slurm script begins with #!"),
        ("-- bash train.sbatch", "as a command, a Slurm script would have no srun"),
        ("--gpus 9 -- true", "9 GPUs on each node, and a node has 8"),
        ("--nodes 0 -- true", "--nodes: must be from 1"),
        ("--runtime torch-distribted -- true", "Did you mean 'torch-distributed'?"),
        ("--runtime flux-distributed -- true", "submit can't give flux-distributed a folder"),
        ("-- mpirun python train.py", "for one node, Trainer would make two full-size pods"),
        ("--nodes 2 --image mine -- mpirun true", "--image would reach only the first node"),
        ("--nodes 2 -- deepspeed train.py", "would use only the first node"),
        ("--priority hihg -- true", "Did you mean 'high'?"),
        ("--nodes 6 -- torchrun train.py", "can give at most 40"),
        ("--env PET_NNODES=2 -- true", "[admission/reserved-env]"),
        ("--nodes 2 -- torchrun --nnodes=4 train.py", "[job/world-size]"),
        ("--nodes 2 -- torchrun --rdzv-backend=c10d train.py", "[job/rendezvous]"),
        ("--dry-run --nodes 2 -- torchrun --node-rank=0 train.py", "[job/rendezvous]"),
        ("-- torchrun --nproc-per-node=$GPUS train.py", "Run it with `bash -c`. [job/unexpanded-variable]"),
        ("-- torchrun --node-rank=$(PET_NODE_RANK) train.py", "submit passes $(PET_NODE_RANK) on as it is"),
        ("--nodes 2 -- mpirun -np 32 python train.py", "[job/mpi-slots]"),
        ("--env 1=2 -- true", "--env: a variable's name or value can't be used"),
        ("--env UNSET_HERE -- true", "write NAME=VALUE"),
        ("--time soon -- true", "--time: 'soon' is not a time"),
        ("--volume datasets -- true", "no volume 'datasets' that a job can write to"),
        ("--dir nowhere -- true", "nowhere: no such folder"),
        ("--dry-run --follow -- true", "Give one of them"),
        ("-n vision -- true", "you lack the permission"),
    ],
)
def test_a_job_that_would_not_run_is_refused_and_nothing_is_sent(submit, stored, words, error):
    result = submit(*words.split())
    assert (result.code, result.out, error in result.err) == (2, "", True), result.err
    assert stored() == []


@pytest.mark.parametrize(
    ("words", "rules"),
    [
        ("--nodes 2 -- bash -c 'torchrun --node-rank=$PET_NODE_RANK train.py $(hostname) $$'", []),
        ("--env 'A=$(B)' -- torchrun train.py '$(C)' '$D'", []),
        ("--nodes 2 -- mpirun -np 16 python train.py", []),
        ("--env A=1 -- torchrun train.py '$A'", ["job/unexpanded-variable"]),
        ("--env A=1 -- bash -c 'torchrun train.py $(A)'", ["job/unexpanded-variable"]),
        ("--env A=1 --runtime flux-launch -- python train.py '$(A)'", ["job/unexpanded-variable"]),
        ("--gpus 2 -- torchrun --nproc-per-node=4 train.py", ["job/processes-and-gpus"]),
        ("--env GLOO_SOCKET_IFNAME=^lo -- torchrun train.py", ["job/collective-setting"]),
        ("-- torchrun train.py '&&' ls", ["job/shell-syntax"]),
    ],
)
def test_the_command_is_checked_as_it_will_run(submit, logins, words, rules):
    result = submit("--dry-run", *shlex.split(words)).ok()
    assert re.findall(r"\[(job/[a-z-]+)\]", result.err) == rules
    # The printed job has start.sh before those words.
    bundle = logins["llm"].with_name("bundle")
    assert found("-", "--bundle", bundle, stdin=result.out) == rules


def test_words_and_variables_are_escaped_for_kubernetes(trial):
    words = ["$(HOME)", "$$", "$$$(A)", "$HOME", "a b", "", "--", "--nodes=3", "{{id}}"]
    flags = ("--env", "A=$(B) =c", "--env=FROM_HERE", "--priority=low", "--time=1-00:30")
    job = trial(*flags, "--", "echo", *words, env={"FROM_HERE": "x"})[-1]
    assert job["spec"]["trainer"]["args"] == ["echo", "$$(HOME)", "$$$", "$$$$$$(A)", *words[3:]]
    assert job["spec"]["trainer"]["env"] == [
        {"name": "A", "value": "$$(B) =c"},
        {"name": "FROM_HERE", "value": "x"},
    ]
    assert job["spec"]["activeDeadlineSeconds"] == 86400 + 1800
    assert job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] == "low"


def test_the_namespaces_only_queue_is_named_if_kueue_would_not_find_it(submit, trial, cluster):
    spec = {"clusterQueue": "team-llm"}
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "spec": spec}
    cluster.kubectl("create", "namespace", "other").ok()
    cluster.apply({**queue, "metadata": {"name": "gpus", "namespace": "other"}})
    rights = ("--clusterrole=trainstack-team-member", "--group=llm-devs")
    cluster.kubectl("create", "rolebinding", "members", "-n", "other", *rights).ok()
    assert "[job/queue-namespace]" in submit("-n", "other", "--", "true").err
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "other"}}
    cluster.apply(
        {
            **queue,
            "kind": "ClusterQueue",
            "metadata": {"name": "any"},
            "spec": {"namespaceSelector": selector},
        }
    )
    cluster.apply(
        {**queue, "metadata": {"name": "gpus", "namespace": "other"}, "spec": {"clusterQueue": "any"}}
    )
    assert trial("-n", "other", "--", "true")[-1]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "gpus"


def test_the_snapshot_is_stored_whole_and_belongs_to_its_job(submit, stored, project):
    weights = random.Random(1).randbytes(3 * 2**20)
    (project / "weights").write_bytes(weights)
    result = submit("--", "python", "train.py").ok()
    job, *carriers = stored()
    assert result.out == f"Submitted llm/{job['metadata']['name']}.\n"
    assert archive_of(carriers).extractfile("weights").read() == weights
    owners = [(each["immutable"], each["metadata"]["ownerReferences"][0]["uid"]) for each in carriers]
    assert owners == [(True, job["metadata"]["uid"])] * 5


def test_each_run_gets_a_new_name(submit, stored, monkeypatch):
    def name(*flags):
        return submit("--format=json", *flags, "--", "python", "train.py").ok().json["name"]

    made = [name(), name(), name("--name=GPT_2"), name("--name=GPT_2"), name("--name", "7" * 70)]
    monkeypatch.setattr(
        "trainstack.cluster.submit.run._is_new", lambda *_: True
    )  # Another submit was quicker.
    made.append(name("--name=GPT_2"))
    assert re.fullmatch(r"(train-\w{6} ){2}gpt-2 gpt-2-\w{6} job-7{32} gpt-2-\w{6}", " ".join(made))
    assert sorted(made) == names(stored(), "TrainJob")


def test_a_dry_run_stores_nothing_and_kubectl_applies_what_it_prints(
    submit, stored, cluster, logins, project
):
    (project / "weights").write_bytes(random.Random(1).randbytes(2**20))
    printed = submit("--dry-run", "--", "torchrun", "train.py").ok()
    assert stored() == []
    cluster.kubectl("apply", "--kubeconfig", logins["llm"], "-f-", stdin=printed.out).ok()
    assert archive_of(stored()).getnames() == ["train.py", "weights"]
    bundle = logins["llm"].with_name("bundle")
    assert trainstack("lint", "-", "--bundle", bundle, "--strict", stdin=printed.out).code == 0


def test_a_dry_run_only_warns_of_the_quota(submit):
    assert (
        "It would not run today. The job needs"
        in submit("--dry-run", "--nodes=64", "--", "torchrun", "x").ok().err
    )


def test_a_file_that_the_command_names_and_the_snapshot_lacks_is_named(submit, project):
    write_files(project, {".gitignore": "*.json\n", "run.json": "{}"})
    said = submit("--dry-run", "--", "python", "train.py", "./run.json").ok().err
    assert re.findall("The command names (.*), which", said) == ["run.json"]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), Refused(403, "exceeded quota")])
@pytest.mark.parametrize("write", range(1, 6))
def test_a_submit_that_is_cut_short_leaves_nothing(submit, stored, monkeypatch, fault, write):
    send, writes = Connection.send, []

    def cut_short(self, method, path, query=None, **options):
        answer = send(self, method, path, query, **options)
        writes.extend([path] * (method in ("POST", "PATCH") and not query))
        if len(writes) == write and method != "DELETE":
            raise fault
        return answer

    monkeypatch.setattr(Connection, "send", cut_short)
    result = submit("--", "true")
    assert (result.code, stored()) == (2 if isinstance(fault, Refused) else 130, [])
    assert "Nothing was submitted." in result.err


def test_a_request_that_arrives_twice_makes_one_job(submit, stored, monkeypatch):
    send = Connection.send
    monkeypatch.setattr(
        Connection, "send", lambda *args, **options: send(*args, **options) and send(*args, **options)
    )
    submit("--name=once", "--", "true").ok()
    assert names(stored(), "TrainJob") == ["once"]


def test_a_submit_clears_the_snapshots_that_no_job_needs(submit, trial, stored, cluster, monkeypatch):
    def runs():
        return {each.partition("-")[0] for each in names(stored(), "ConfigMap")}

    cluster.kubectl("create", "-f-", stdin=dump_all(trial("--name=killed", "--", "true")[:-1])).ok()
    cluster.kubectl("create", "-f-", stdin=dump_all(trial("--name=applied", "--", "true"))).ok()
    submit("--name=ended", "--", "true").ok()
    end = json.dumps({"status": {"conditions": [{"type": "Failed", "status": "True"}]}})
    cluster.kubectl("patch", "trainjob/ended", "-n", "llm", "--type=merge", "-p", end).ok()
    submit("--name=second", "--", "true").ok()
    assert runs() == {"killed", "applied", "second"}  # The first may be another member's, under way.
    monkeypatch.setattr(writer, "ABANDONED_SECONDS", -1)
    submit("--name=third", "--", "true").ok()
    assert runs() == {"applied", "second", "third"}
    assert all("ownerReferences" in each["metadata"] for each in stored() if each["kind"] == "ConfigMap")


def test_a_namespaces_snapshots_have_a_limit(submit, stored, project, monkeypatch):
    monkeypatch.setattr(writer, "MOST_IN_A_NAMESPACE", 2**20)
    (project / "weights").write_bytes(random.Random(1).randbytes(600_000))
    submit("--", "true").ok()
    result = submit("--", "true")
    assert (result.code, "and the limit is 1 MiB" in result.err) == (2, True)
    assert len(names(stored(), "TrainJob")) == 1


def test_the_api_takes_words_and_keywords(logins, project, stored):
    made = api.submit("torchrun", "train.py", nodes=2, dir=project, time="90m", kubeconfig=logins["llm"])
    assert (made.job, made.gpus, made.runtime) == (f"llm/{made.name}", 8, "torch-distributed-fullnode")
    assert [each["spec"]["activeDeadlineSeconds"] for each in stored()[:1]] == [5400]
