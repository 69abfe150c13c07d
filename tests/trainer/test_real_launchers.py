"""What lint says of a command happens with the real torchrun, mpirun and bash, and its twin runs.

A pod is a process here, so the first pod's name is loopback too. The tests need those programs on PATH.
"""

import os
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support import job_kinds as kinds
from support.commands import run
from support.job_kinds import verdicts
from trainer.made import env, runtime, train_job

SHOW = "--no-python printenv WORLD_SIZE"
SOON = "--rdzv-conf=timeout=15,join_timeout=15,read_timeout=15"
"""How long torchrun waits for its peers."""
MEETING, OPTION = "job/rendezvous", "job/torchrun-option"


def rules(objects):
    return [rule for rule, _ in verdicts(objects)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_pods(words, variables):
    """Each pod's exit code and output. One that is still waiting at the end is killed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    pods = [subprocess.Popen(words, env=os.environ | each, **pipes) for each in variables]
    try:
        outputs = [each.communicate(timeout=120)[0] for each in pods]
    finally:
        for each in pods:
            with suppress(ProcessLookupError):
                os.killpg(each.pid, signal.SIGKILL)
    return [(each.returncode, output) for each, output in zip(pods, outputs, strict=True)]


def of_trainer(nodes):
    """The variables of each pod of a torch TrainJob."""
    shared = {"NNODES": nodes, "NPROC_PER_NODE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    pods = ({**shared, "NODE_RANK": rank, "LOCAL_ADDR": "127.0.0.1"} for rank in range(nodes))
    return [{f"PET_{name}": str(value) for name, value in each.items()} for each in pods]


@pytest.mark.parametrize(
    ("command", "rule", "complaint"),
    [
        ("torchrun --node-rank=$PET_NODE_RANK", "job/unexpanded-variable", "invalid int value: '$PET_NODE_"),
        ("torchrun --master-addr=$PET_MASTER_ADDR", "job/unexpanded-variable", "must be a dot-separated"),
        ("torchrun --max-restarts=$((1+1))", "job/unexpanded-variable", "invalid int value: '$((1+1))'"),
        ("torchrun --nproc-per-node=`nproc`", "job/unexpanded-variable", "Unsupported nproc_per_node value"),
        ("torchrun --nproc-per-node=all", OPTION, "Unsupported nproc_per_node value"),
        ("torchrun --nproc-per-node=0", OPTION, "AssertionError"),
        ("torchrun --nnodes=2:1", OPTION, "AssertionError"),
        ("torchrun --nprocs-per-node=1", OPTION, "unrecognized arguments"),
        ("torchrun --rdzv-endpoint=localhost", OPTION, "port is missing"),
        ("torchrun --rdzv-backend=c10d --rdzv-endpoint=:29400", OPTION, "must be a dot-separated"),
        ("torchrun --rdzv-backend=c10d --rdzv-endpoint=localhost:", OPTION, "must be an integer"),
        ("torchrun --rdzv-backend=c10d --rdzv-endpoint=tcp://localhost:1", OPTION, "must be a dot-separated"),
        ("torchrun --nproc-per-node=gpu", "job/processes-and-gpus", "Cuda is not available"),
        ("torchrun '--nnodes 1'", "job/shell-syntax", "unknown option --nnodes 1"),
    ],
)
def test_torchrun_exits_at_once(program, command, rule, complaint):
    program("torchrun")
    words = shlex.split(f"{command} {SHOW}")
    assert rules([runtime(), train_job(command=words)]) == [rule]
    ((code, output),) = on_pods(words, [each | {"CUDA_VISIBLE_DEVICES": ""} for each in of_trainer(1)])
    assert (code != 0, complaint in output) == (True, True), output


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("", []),
        ("--node-rank=$PET_NODE_RANK", []),
        ("--node-rank=0 --rdzv-backend=c10d --rdzv-endpoint=$PET_MASTER_ADDR:$PET_MASTER_PORT", []),
        ("--node-rank=0", [MEETING]),
        ("--node-rank=1", [MEETING]),
        ("--node-rank='$PET_NODE_RANK'", ["job/unexpanded-variable"]),
        ("--node-rank=$(NODE_RANK)", ["job/unexpanded-variable"]),
        ("--node-rank=$RANK", ["job/unexpanded-variable"]),
        ("--master-addr=$MASTER_ADDR", ["job/unexpanded-variable"]),
        ("--rdzv-endpoint=$MASTER_ADDR", []),
        ("--node-rank=${RANK:-0}", [MEETING]),
        ("--node-rank=${RANK:-$PET_NODE_RANK}", []),
        ("--rdzv-id=run", []),
        ("--rdzv-id=$RANDOM$RANDOM", [MEETING]),
        (
            "--rdzv-id=$RANDOM$RANDOM --rdzv-backend=c10d --rdzv-endpoint=$PET_MASTER_ADDR:$PET_MASTER_PORT",
            [MEETING],
        ),
    ],
)
def test_two_pods_form_a_group_unless_lint_objects(program, flags, found):
    program("torchrun")
    words = ["bash", "-c", f"torchrun {SOON} {flags} {SHOW}"]
    assert rules([runtime(), train_job(numNodes=2, command=words)]) == found
    pods = on_pods(words, of_trainer(2))
    assert [code == 0 and "2" in output.splitlines() for code, output in pods] == [not found] * 2, pods


@pytest.mark.parametrize(
    "flags",
    [
        "--rdzv-backend=c10d",
        "--rdzv-backend=c10d --rdzv-endpoint=localhost:29400",
        "--master-addr=localhost",
    ],
)
def test_a_pod_waits_at_its_own_address(program, flags):
    """The second pod is given an address of the first, and looks only at itself."""
    program("torchrun")
    words = shlex.split(f"torchrun --rdzv-conf=timeout=3,join_timeout=3 {flags} {SHOW}")
    assert rules([runtime(), train_job(numNodes=2, command=words)]) == [MEETING]
    with socket.create_server(("127.0.0.2", 0)) as first:
        first.setblocking(False)
        address = {"PET_MASTER_ADDR": "127.0.0.2", "PET_MASTER_PORT": str(first.getsockname()[1])}
        ((code, output),) = on_pods(words, [of_trainer(2)[1] | address])
        with pytest.raises(BlockingIOError):
            first.accept()
    assert (code, "RendezvousTimeoutError" in output or "timed out" in output) == (1, True), output


def test_without_a_node_rank_each_pod_takes_the_first(program):
    program("torchrun")
    words = shlex.split(f"torchrun {SOON} --nnodes=2 --master-port={free_port()} {SHOW}")
    assert rules(kinds.job_set(container={"command": words})) == [MEETING]
    outputs = [output for _, output in on_pods(words, [{}, {}])]
    assert sorted("EADDRINUSE" in each for each in outputs) == [False, True], outputs


def test_an_option_after_the_script_goes_to_the_script(program):
    program("torchrun")
    words = ["torchrun", "--no-python", "echo", "--nproc-per-node=2"]
    ((code, output),) = on_pods(words, of_trainer(1))
    assert (code, output.splitlines().count("--nproc-per-node=2")) == (0, 1)


@pytest.mark.parametrize(
    ("between", "arrives"),
    [(" \\\n", True), ("\n", False), (" \\ \n", False), (" \\ ", False), (" \\\n# --b \\\n", False)],
)
def test_an_option_arrives_only_over_a_continued_line(between, arrives):
    words = ["bash", "-c", f"printf '[%s]' --a{between}--c"]
    assert rules(kinds.job(container={"command": words})) == ([] if arrives else ["job/shell-syntax"])
    assert (run(*words).out == "[--a][--c]") == arrives


def test_a_shell_takes_a_script_without_dash_c_for_a_file():
    words = ["bash", "echo hello"]
    assert rules(kinds.job(container={"command": words})) == ["job/shell-syntax"]
    assert run(*words).code == 127


@pytest.mark.parametrize(("value", "runs"), [("Detail", True), ("1", False)])
def test_pytorch_is_imported_only_with_a_known_level(program, value, runs):
    python = Path(program("torchrun")).with_name("python")
    job = kinds.job(container={"env": env(TORCH_DISTRIBUTED_DEBUG=value)})
    assert rules(job) == ([] if runs else ["job/collective-setting"])
    result = run(python, "-c", "import torch", env={"TORCH_DISTRIBUTED_DEBUG": value}, timeout=120)
    assert (result.code == 0, "must be OFF, INFO, or DETAIL" in result.err) == (runs, not runs)


@pytest.mark.parametrize(
    ("value", "runs"), [("lo", True), ("^docker", False), ("!lo", False), ("=lo", False), ("l*", False)]
)
def test_gloo_takes_only_whole_names(program, value, runs):
    python = Path(program("torchrun")).with_name("python")
    job = kinds.job(container={"env": env(GLOO_SOCKET_IFNAME=value)})
    assert rules(job) == ([] if runs else ["job/collective-setting"])
    arguments = "'gloo', store=d.HashStore(), rank=0, world_size=1"
    code = f"import torch.distributed as d; d.init_process_group({arguments})"
    result = run(python, "-c", code, env={"GLOO_SOCKET_IFNAME": value}, timeout=120)
    assert (result.code == 0, f"Unable to find address for: {value}" in result.err) == (runs, not runs)


@pytest.mark.parametrize(("pods", "found"), [(1, []), (2, ["job/collective-setting"])])
def test_gloo_on_loopback_joins_only_the_ranks_of_one_pod(program, tmp_path, pods, found):
    """Here each pod has a network of its own, and the ranks find each other through a file."""
    python = Path(program("torchrun")).with_name("python")
    own_network = [program("unshare"), "--map-root-user", "--net"]
    if run(*own_network, program("ip"), "link").code:
        pytest.skip("this user may not make a network namespace")
    job = train_job(numNodes=pods, command=["torchrun", "t.py"], env=env(GLOO_SOCKET_IFNAME="lo"))
    assert rules([runtime(), job]) == found
    arguments = "'gloo', sys.argv[1], datetime.timedelta(seconds=10), 2, int(sys.argv[2])"
    code = f"import datetime, sys, torch.distributed as d; d.init_process_group({arguments}); d.barrier()"
    ranks = ["0 1"] if pods == 1 else ["0", "1"]
    script = 'ip link set lo up; for rank in $RANKS; do "$@" $rank && echo joined & done; wait'
    shared = {"GLOO_SOCKET_IFNAME": "lo"}
    words = [*own_network, "bash", "-c", script, "bash", python, "-c", code, (tmp_path / "store").as_uri()]
    output = "".join(text for _, text in on_pods(words, [shared | {"RANKS": each} for each in ranks]))
    assert (output.count("joined"), "Connection refused" in output) == ((0, True) if found else (2, False))


@pytest.mark.parametrize(
    ("flags", "variables", "ranks"),
    [
        ("", {}, 2),
        ("-np 2", {}, 2),
        ("-np 3", {}, 0),
        ("-c 3", {}, 0),
        ("-N 3", {}, 0),
        ("-N 3 -np 1", {}, 1),
        ("-N 1 -np 2", {}, 0),
        ("--map-by ppr:3:node", {}, 0),
        ("--map-by ppr:3:node:OVERSUBSCRIBE", {}, 3),
        ("-np 3 --oversubscribe", {}, 3),
        ("-np 3 -x OMPI_MCA_rmaps_base_oversubscribe=1", {}, 0),
        ("-np 3", {"OMPI_MCA_rmaps_base_oversubscribe": "1"}, 3),
        ("-np 3 -H localhost:3", {}, 3),
        ("-np 2 -H localhost:1", {}, 0),
        ("-np $N", {"N": "2"}, 0),
    ],
)
def test_mpirun_starts_its_ranks_unless_lint_objects(program, tmp_path, flags, variables, ranks):
    if "Open MPI) 4" not in run(program("mpirun"), "--version").out:
        pytest.skip("the mpirun on PATH is not Open MPI 4")
    words = shlex.split(f"mpirun --allow-run-as-root --bind-to none {flags} echo rank")
    job = kinds.mpi_job(1, launcher={"command": words, "env": env(**variables)}, spec={"slotsPerWorker": 2})
    fault = "job/unexpanded-variable" if "$" in flags else "job/mpi-slots"
    assert rules(job) == ([] if ranks else [fault])
    (tmp_path / "hostfile").write_text("localhost slots=2\n")
    result = run(
        *words, env={"OMPI_MCA_orte_default_hostfile": tmp_path / "hostfile", **variables}, timeout=60
    )
    assert (result.out.splitlines().count("rank"), result.code == 0) == (ranks, ranks > 0), result.err


def test_a_shell_drops_the_words_after_its_script():
    for words, out, found in (
        (["bash", "-c", "echo", "a", "b"], "\n", ["job/shell-syntax"]),
        (["bash", "-c", 'echo "$@"', "bash", "a", "b"], "a b\n", []),
        (["echo", "a", "&&", "echo", "b"], "a && echo b\n", ["job/shell-syntax"]),
    ):
        assert (rules(kinds.job(container={"command": words})), run(*words).out) == (found, out)
