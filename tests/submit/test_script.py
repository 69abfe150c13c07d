"""`submit SCRIPT`: what a script's #SBATCH lines make of the job."""

import json
import os
import re
from pathlib import Path

import pytest

from support.commands import trainstack
from support.submitting import carried

GPU = "nvidia.com/gpu"


@pytest.fixture
def script(project):
    def write(*directives, body="srun true"):
        lines = ["#!/bin/bash", *(f"#SBATCH {each}" for each in directives), body, ""]
        (project / "job.sbatch").write_text("\n".join(lines))
        return "job.sbatch"

    return write


def facts(objects):
    job = json.loads(carried(objects)["job.json"])
    return job["nodes"], job["variables"]["SLURM_TASKS_PER_NODE"], job["gpus"]


@pytest.mark.parametrize(
    ("directives", "flags", "expected"),
    [
        ("", "", (1, "1", 0)),
        ("-N2 --ntasks-per-node 4 --gres=gpu:4", "", (2, "4(x2)", 4)),
        ("--nodes=2-4 --tasks-per-node=8 --gres gpu:a100:8,nvme:1", "", (2, "8(x2)", 8)),
        ("--nodes 3 -n 7 --gres=gpu", "", (3, "3,2(x2)", 1)),
        ("-N 2 --gres=gpu:h100", "", (2, "1(x2)", 1)),
        ("-N2 --exclusive", "", (2, "1(x2)", 8)),
        ("-N2 --gpus-per-node=h100:2 # two each", "", (2, "1(x2)", 2)),
        ("-n16 --gpus-per-task=1", "", (2, "8(x2)", 8)),
        ("-n6 --ntasks-per-node=2", "", (3, "2(x3)", 0)),
        ("-G 16", "", (2, "1(x2)", 8)),
        ("-N2 --gpus=8 --gpus-per-task=2", "", (2, "2(x2)", 4)),
        ("-N2 --gpus-per-node=4 --ntasks-per-gpu=1", "", (2, "4(x2)", 4)),
        ("-N16 --ntasks-per-node=2 --gres=gpu:16", "--nodes=3 --gpus=1", (3, "2(x3)", 1)),
        ("-N2 --exclusive", "--gpus=0", (2, "1(x2)", 0)),
    ],
)
def test_the_directives_give_the_size_and_flags_override_them(trial, script, directives, flags, expected):
    objects = trial(*flags.split(), script(directives))
    nodes, _, gpus = expected
    spec = objects[-1]["spec"]
    assert (facts(objects), spec["trainer"]["numNodes"]) == (expected, nodes)
    assert spec["runtimeRef"]["name"] == ("flux-launch-fullnode" if gpus == 8 else "flux-launch")
    assert spec["trainer"].get("resourcesPerNode", {}).get("limits", {}).get(GPU, 0) == gpus % 8


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("-t 5", 300), ("-t5:30", 330), ("--time 100:00:00", 360000), ("--time=2-3", 183600), ("-t 0", None)],
)
def test_the_time_is_slurms(trial, script, time, seconds):
    assert trial(script(time))[-1]["spec"].get("activeDeadlineSeconds") == seconds
    assert trial("--time=2h", script(time))[-1]["spec"]["activeDeadlineSeconds"] == 7200


def test_cpus_and_memory_are_requested_up_to_what_a_node_has(trial, script):
    def requests(directives):
        return trial(script(directives))[-1]["spec"]["trainer"]["resourcesPerNode"]["requests"]

    assert requests("--ntasks-per-node=2 -c4 --mem-per-cpu=2G") == {"cpu": "8", "memory": "16384Mi"}
    assert str(requests("-c 500 --mem=0")["cpu"]) == "172"


def test_the_script_and_its_arguments_go_unchanged(trial, script, project):
    name = script("-J 'My Run' --export=ALL,A=1,HERE", body="echo $(hostname) $$ '{{id}}' é")
    objects = trial(name, "--nodes", "--", "$(X)", env={"HERE": "2", "OTHER": "3"})
    job = objects[-1]
    assert carried(objects)["slurm_script"] == (project / name).read_bytes()
    assert job["spec"]["trainer"]["args"][1:] == ["--nodes", "--", "$$(X)"]
    assert re.fullmatch(r"my-run-\w{6}", job["metadata"]["name"])
    own = [each for each in job["spec"]["trainer"]["env"] if not each["name"].startswith(("FLUX", "SLURM"))]
    assert own == [{"name": "A", "value": "1"}, {"name": "HERE", "value": "2"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_script_saved_on_another_system_is_the_same_script(trial, script, project, encoding, newline):
    path = project / script("-N2", body="echo é")
    clean = path.read_bytes()
    path.write_text(clean.decode(), encoding=encoding, newline=newline)
    objects = trial(path.name)
    assert (carried(objects)["slurm_script"], facts(objects)[0]) == (clean, 2)


def test_lint_passes_the_job_as_it_is_sent(submit, script, logins):
    printed, bundle = (
        submit("--dry-run", script("-N2 --exclusive")).ok().out,
        logins["llm"].with_name("bundle"),
    )
    assert trainstack("lint", "-", "--bundle", bundle, "--format=json", stdin=printed).json["findings"] == []


def test_what_means_nothing_here_is_named_once(submit, script):
    name = script("-A me -p gpu", "--account=you", "--mail-type=ALL", body="module load cuda\n#SBATCH -N9")
    assert submit("--dry-run", name).ok().err.splitlines()[2:] == [
        "note: These options mean nothing here: --account, --partition, --mail-type.",
        "note: job.sbatch:6: As under Slurm, #SBATCH lines after the first command don't count.",
        "note: The script calls module. Of Slurm's commands, a job has srun and scontrol.",
    ]


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("--array=1-10%1", "--array can't be honoured here. Submit one job for each index"),
        ("-d singleton", "--dependency can't be honoured here"),
        ("--no-requeue", "--no-requeue can't be honoured here"),
        ("--signal=USR1@60", "--signal can't be honoured here"),
        ("hetjob", "a job of several kinds of nodes"),
        ("--nodse=2", "unrecognized option '--nodse'. Did you mean --nodes?"),
        ("--gpu=2", "--gpu is ambiguous"),
        ("--nodes=$N", "--nodes needs a number of at least 1, not '$N'. Slurm expands no variable there."),
        ("--nodes = 2", "'2' is no option"),
        ("--nodes", "--nodes needs a value"),
        ("\u2013nodes=2", "as a word processor types it"),
        ("-J 'open", "no closing quotation"),
        ("--time=1h:30", "is not a time"),
        ("--gres=gpu=8", "--gres needs gpu:COUNT"),
        ("--mem=lots", "--mem needs a size"),
        ("-N2\r", "only some of its lines end as on Windows"),
    ],
)
def test_a_refusal_names_its_line_and_its_cause(submit, script, directive, cause):
    result = submit("--dry-run", script("-J name", directive))
    assert (result.code, result.err.startswith("error: job.sbatch:3: "), cause in result.err) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("body", "image"),
    [
        (
            "srun --container-image=nvcr.io#nvidia/pytorch:25.08-py3 \\\n true",
            "nvcr.io/nvidia/pytorch:25.08-py3",
        ),
        ("# --container-image old.sqsh\nsrun --container-image 'docker://me@r.io#a:1' true", "r.io/a:1"),
        (': "${IMAGE:=r.io/a:${TAG}}"\nTAG=2\nARGS=(--container-image $IMAGE)', "r.io/a:2"),
        ('export IMAGE="${IMAGE:-r.io/a:3}"\nsrun --container-image="${IMAGE}" true', "r.io/a:3"),
        (': "${GIVEN:=a.sqsh}"\nsrun --container-image $GIVEN true', "r.io/given"),
        ("srun true", None),
    ],
)
def test_a_registrys_image_becomes_the_jobs(trial, script, body, image):
    assert trial("--env=GIVEN=r.io/given", script(body=body))[-1]["spec"]["trainer"].get("image") == image


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("srun --container-image ./a.sqsh true", "2: the image ./a.sqsh is a file"),
        ('I="$(pwd)/a.sqsh"\nsrun --container-image $I true', "3: the image $(pwd)/a.sqsh is a file"),
        ("srun --container-image $1 true", "2: only running the script would tell which image $1 is"),
        ("I=a; [ -n $1 ] && I=b\nsrun --container-image $I true", "3: only running the script would tell"),
        ("srun --container-image a true\nsrun --container-image b true", "3: the script names a and b"),
    ],
)
def test_any_other_image_needs_the_flag(submit, trial, script, body, cause):
    error = submit("--dry-run", script(body=body)).err
    assert (f"job.sbatch:{cause}" in error, error.endswith("with --image.\n")) == (True, True), error
    assert trial("--image=mine", script(body=body))[-1]["spec"]["trainer"]["image"] == "mine"


def test_a_namespace_whose_flux_scripts_are_old_or_missing_is_refused(submit, script, cluster):
    own = ("configmap/flux-entrypoint", "-n", "vision")
    cluster.kubectl(
        "patch", *own, "--type=json", "-p", '[{"op": "replace", "path": "/data", "value": {}}]'
    ).ok()
    assert "can't run a Slurm script. Ask the administrator" in submit(script(), team="vision").err
    cluster.kubectl("delete", *own).ok()
    assert "The namespace vision has no Flux scripts" in submit(script(), team="vision").err


def test_public_scripts_are_accepted(submit):
    if not (named := os.environ.get("TRAINSTACK_TEST_SLURM_SCRIPTS")):
        pytest.skip("TRAINSTACK_TEST_SLURM_SCRIPTS does not name a folder with public Slurm scripts")
    files = (
        each
        for each in sorted(Path(named).rglob("*"))
        if each.is_file() and each.suffix not in (".md", ".py")
    )
    sized = re.compile(rb"^#SBATCH\s+(?:--nodes[= ]|-N)\s*(?!1\b)\S", re.M)
    distinct = {content: each for each in files if sized.search(content := each.read_bytes())}
    results = [submit("--dry-run", "--image=example.invalid/train", each) for each in distinct.values()]
    refusals = [each.err for each in results if each.code]
    print(f"{len(results) - len(refusals)} of {len(results)} are accepted.\n{''.join(refusals)}")
    assert len(refusals) <= 0.05 * len(results) > 0
    assert [each for each in refusals if not re.match(r"error: \S+:\d+: \S", each)] == []
