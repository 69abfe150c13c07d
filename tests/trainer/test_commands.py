"""Reading a container's command, and what `render --summary` counts from it."""

import re
import shlex

import pytest

from support.commands import trainstack
from trainer.made import gpus, mpi_runtime, runtime, train_job
from trainstack.documents import dump_all
from trainstack.trainer.commands import Command, Starter

PYTHON, TORCHRUN, MPIRUN, OTHER = Starter.PYTHON, Starter.TORCHRUN, Starter.MPIRUN, Starter.OTHER


def script(text, **env):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    return Command({"command": ["/bin/bash", "-euo", "pipefail", "-c"], "args": [text], "env": variables})


@pytest.mark.parametrize(
    ("text", "starter"),
    [
        ("python train.py", PYTHON),
        (
            "cd /app && pip install -r r.txt && A=1 exec /usr/bin/python3.12 -u train.py 2>&1 | tee log",
            PYTHON,
        ),
        ("source venv/bin/activate; python -m pip install x; python -m my.train", PYTHON),
        ("# torchrun is not used\necho 'torchrun; ./run.sh'\npython train.py > torchrun", PYTHON),
        ("python -m torch.distributed.run train.py", TORCHRUN),
        ("python prepare.py && torchrun \\\n  train.py && python upload.py", TORCHRUN),
        ("./setup.sh; env A=$(hostname | cut -d- -f2) torchrun train.py", TORCHRUN),
        ("cat > t.py <<'END'\nimport os; it's (\nEND\ntorchrun t.py", TORCHRUN),
        ("sh -c 'mpirun python train.py'", MPIRUN),
        ("./run.sh", OTHER),
        ("bash run.sh", OTHER),
        ("source env.sh; python train.py", PYTHON),
        ("source train.sh; python upload.py", OTHER),
        ("if [ $N = 1 ]; then python t.py; else source many.sh; fi", OTHER),
        ("env | sort; /app/train.py --lr 1", PYTHON),
        ("./launch.py", OTHER),
        ("timeout -k 5 3h env -u A B=1 stdbuf -oL python train.py", PYTHON),
        ("/usr/bin/tini -g -- bash -c 'numactl -N 0 torchrun train.py'", TORCHRUN),
        ("uv run --python python3.12 torchrun train.py", TORCHRUN),
        ("uv run train.py", PYTHON),
        ("conda run -n ml --no-capture-output python train.py", PYTHON),
        ("nice -n 5 ./run.sh", OTHER),
        ("timeout", OTHER),
        ("./train.sh && python upload.py", OTHER),
        ("torchrun --standalone check.py; ./train.sh", OTHER),
        ("if [ $N = 1 ]; then torchrun --standalone t.py; else torchrun t.py; fi", OTHER),
        ("if [ $N != 1 ]; then ./many.sh; else torchrun --standalone t.py; fi", OTHER),
        ("accelerate launch train.py", OTHER),
        ("python -m accelerate.commands.launch train.py", OTHER),
        ("python -m deepspeed.launcher.runner train.py", OTHER),
        ("deepspeed train.py", OTHER),
        ("tune run recipe", OTHER),
        ("$LAUNCH train.py", OTHER),
        ("python $ARGUMENTS", OTHER),
        ("python 'train.py", OTHER),
        ("", OTHER),
    ],
)
def test_what_a_script_starts(text, starter):
    assert script(text).start.starter == starter


@pytest.mark.parametrize(
    ("text", "is_endless"),
    [
        ("tini -- /usr/sbin/sshd -De", True),
        ("sshd -D & wait", True),
        ("sshd; sleep 365d", True),
        ("sshd; sleep 9999999", True),
        ("sshd && tail -F /var/log/auth.log", True),
        ("service ssh start; while true; do sleep 5; done", True),
        ("sshd\nwhile :\ndo\n  sleep 1h\ndone\n", True),
        ("sshd; sleep 600", False),
        ("sshd -D &", False),
        ("sshd -D & ./watch.sh; kill %1; wait", False),
        ("timeout 1h sshd -D", False),
        ("sshd; tail -f log --pid=1", False),
        ("sshd; while true; do test -f done && break; sleep 5; done", False),
    ],
)
def test_a_script_that_never_ends(text, is_endless):
    assert script(text).runs_for_ever == is_endless


def test_a_script_may_hand_over_to_its_arguments():
    words = ["bash", "-c", 'source nccl.sh; exec "$@"', "bash", "torchrun", "--nnodes=3", "t.py"]
    assert Command({"command": words}).nodes() == (3, 3)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("torchrun t.py", (4, 4)),
        ("torchrun --nnodes 2 t.py", (2, 2)),
        ("torchrun --standalone --nnode=1:3 t.py", (1, 3)),
        ("torchrun t.py --nnodes=2", (4, 4)),
        ("torchrun -m t --nnodes=2", (4, 4)),
        ('torchrun --nnodes="${N}" t.py', (8, 8)),
        ("torchrun --nnodes=$(N) t.py", (8, 8)),
        ("M=$N; torchrun --nnodes=$M t.py", (8, 8)),
        ("N=$(wc -l < hosts); torchrun --nnodes=$N t.py", None),
        ("source env.sh; torchrun --nnodes=$N t.py", None),
        ("torchrun --nnodes=$UNSET t.py", None),
        ("torchrun $FLAGS t.py", None),
    ],
)
def test_the_nodes_that_torchrun_gets(text, nodes):
    assert script(text, PET_NNODES="4", N="8").nodes() == nodes


@pytest.mark.parametrize(
    ("on", "command", "counts"),
    [
        (runtime, "torchrun train.py", (4, 8, 32)),
        (runtime, "./run.sh", (4, 8, 32)),
        (runtime, "python -m torch.distributed.run train.py", (4, 8, 32)),
        (runtime, "python train.py", (4, 1, 4)),
        (runtime, "bash -c 'cd /app; python train.py'", (4, 1, 4)),
        (runtime, "torchrun --standalone --nnodes=1 --nproc_per_node=1 train.py", (4, 1, 4)),
        (runtime, "torchrun --standalone train.py", (4, 0, 0)),
        (runtime, "torchrun --nnodes=5 train.py", (4, 0, 0)),
        (runtime, "torchrun --rdzv-backend=c10d train.py", (4, 0, 0)),
        (runtime, "torchrun --node-rank=0 train.py", (4, 0, 0)),
        (runtime, "torchrun --node-rank=$PET_NODE_RANK train.py", (4, 0, 0)),
        (runtime, "torchrun --node-rank=$(PET_NODE_RANK) train.py", (4, 8, 32)),
        (runtime, "torchrun --node-rank=$(JOB_COMPLETION_INDEX) train.py", (4, 8, 32)),
        (runtime, "torchrun --nproc-per-node=$GPUS train.py", (4, 8, 32)),
        (runtime, "torchrun --nproc-per-node=all train.py", (4, 0, 0)),
        (runtime, "'torchrun train.py'", (4, 0, 0)),
        (runtime, "bash /etc/trainstack-job/start.sh /code torchrun --nproc-per-node=2 t.py", (4, 2, 8)),
        (runtime, "torchrun --nnodes=2 --nproc-per-node 4 train.py", (2, 4, 8)),
        (mpi_runtime, "mpirun python train.py -n 3", (4, 8, 32)),
        (mpi_runtime, "mpirun -x A --mca a b -np 12 python train.py", (2, 8, 12)),
        (mpi_runtime, "mpirun -N 2 python train.py", (4, 2, 8)),
        (mpi_runtime, "mpirun -np 12 --map-by node python train.py", (4, 3, 12)),
        (mpi_runtime, "mpirun -np 64 --oversubscribe python train.py", (4, 16, 64)),
        (mpi_runtime, "mpirun -np 64 python train.py", (4, 0, 0)),
        (mpi_runtime, "python train.py", (1, 1, 1)),
    ],
)
def test_the_summary_counts_what_the_command_starts(on, command, counts):
    objects = [on(), train_job(numNodes=4, resourcesPerNode=gpus(8), command=shlex.split(command))]
    (row,) = trainstack("render", "-", "--summary", "--format=json", stdin=dump_all(objects)).ok().json
    assert (row["nodes"], row["processesPerNode"], row["processes"]) == counts


def test_the_table_says_that_no_rank_starts():
    objects = [
        mpi_runtime(),
        train_job(numNodes=2, resourcesPerNode=gpus(8), command=["mpirun", "-np", "32", "x"]),
    ]
    result = trainstack("render", "-", "--summary", stdin=dump_all(objects)).ok()
    assert re.split(r"\s{2,}", result.out.splitlines()[1])[3] == "0 (none starts)"
    assert re.findall(r"\[(job/.*)\]", result.err) == ["job/mpi-slots"]
