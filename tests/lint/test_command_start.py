"""Commands that don't start as meant, in each kind of job. tests/trainer/test_real_launchers.py runs them."""

import shlex

import pytest

from support import job_kinds as kinds
from support.job_kinds import job_set_of, member, messages, paths, verdicts
from support.linting import lint_json
from trainer.made import env, gpus, mpi_runtime, runtime, train_job
from trainstack.documents import dump_all

ERROR, WARNING = "error", "warning"
VARIABLE, SYNTAX, OPTION = "job/unexpanded-variable", "job/shell-syntax", "job/torchrun-option"
MEETING, SLOTS, GPUS = "job/rendezvous", "job/mpi-slots", "job/processes-and-gpus"
SETTING = "job/collective-setting"
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "s"}}]}


def running(command, **more):
    return {"command": shlex.split(command), **more}


def in_shell(script, **more):
    return {"command": ["bash", "-c"], "args": [script], **more}


def from_field(name, path):
    return [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}]


def own_trainjob(nodes=2, container=None):
    """The job gives the command, and not its runtime."""
    fields = {{"resources": "resourcesPerNode"}.get(key, key): value for key, value in container.items()}
    return [runtime(), train_job(numNodes=nodes, **fields)]


def lone_trainjob(nodes=2, container=None):
    return own_trainjob(nodes, container)[1:]


RANKS = {
    kinds.trainjob: "PET_NODE_RANK",
    own_trainjob: "PET_NODE_RANK",
    lone_trainjob: "PET_NODE_RANK",
    kinds.pytorch_job: "RANK",
    kinds.job: "JOB_COMPLETION_INDEX",
    kinds.job_set: "JOB_COMPLETION_INDEX",
    kinds.leader_worker_set: "LWS_WORKER_INDEX",
}
"""Each kind, with the variable in which its controller gives a pod's index."""
ONE_GROUP = (kinds.trainjob, own_trainjob, kinds.pytorch_job)
STATIC = "torchrun --nnodes=3 --master-addr=lead"


@pytest.mark.parametrize("kind", RANKS)
def test_a_rank_that_nothing_expands(kind):
    name = RANKS[kind]
    for wrong in (f"=${name}", f" ${{{name}}}", f"=$$({name})", "=$(hostname)", "=$((1+1))", "=`nproc`"):
        container = running(f"{STATIC} --node_rank{wrong} t.py")
        assert verdicts(kind(3, container=container)) == [(VARIABLE, ERROR)], wrong
    assert verdicts(kind(3, container=in_shell(f"{STATIC} --node-rank='${name}' t.py"))) == [
        (VARIABLE, ERROR)
    ]
    for right in (
        running(f"{STATIC} --node-rank=$({name}) t.py"),
        in_shell(f'{STATIC} --node-rank="${{{name}}}" t.py'),
        in_shell(f"{STATIC} --node-rank='$({name})' t.py"),
        in_shell(f"bash -c \"{STATIC} --node-rank='${name}' t.py\""),
    ):
        assert verdicts(kind(3, container=right)) == [], right


@pytest.mark.parametrize(
    ("container", "is_reported"),
    [
        (running("python t.py --out=$OUT", env=env(OUT="/o")), True),
        (running("python t.py --out=${OUT}/a", env=env(OUT="/o")), True),
        (running("accelerate launch --machine_rank $JOB_COMPLETION_INDEX t.py"), True),
        (running("python t.py --out=$(OUT)"), True),
        (running("python t.py '--run=$(date +%s)'"), True),
        (running("python t.py '--run=`date +%s`'"), True),
        (running("python t.py '--batch=$(( $(N) * 2 ))'", env=env(N="8")), True),
        ({"env": env(A="8", B="2", TOTAL="$(($A*$B))")}, True),
        ({"env": env(A="8", B="2", TOTAL="$(($(A) * $(B)))")}, True),
        ({"env": env(RUN="run-$(date +%s)")}, True),
        ({"env": env(RUN="`date`")}, True),
        ({"args": ["--out=$(OUT)"]}, True),
        (in_shell("python t.py --out=$(OUT)"), True),
        (in_shell("python t.py --out=$$(OUT)", env=env(OUT="/o")), True),
        (in_shell("python t.py --out='$OUT'", env=env(OUT="/o")), True),
        ({"env": env(A="$(B)/a", B="/b")}, True),
        ({"env": env(B="/b", A="$B/a")}, True),
        ({"env": env(B="/b", A="${B}")}, True),
        ({"env": env(RANK="$(JOB_COMPLETION_INDEX)")}, True),
        ({"env": env(PATH="/opt:$(PATH)")}, True),
        (running("python t.py --out=$(OUT)", env=env(OUT="/o")), False),
        (running("python t.py --out=$(OUT)", **FROM_SECRET), False),
        (running("python t.py --out=$$(OUT) --api=$(API_SERVICE_HOST) $(params.a)"), False),
        (running("python t.py --out=$OUT '${model.name}'"), False),
        (running("python -c 'print(\"$OUT\")'", env=env(OUT="/o")), False),
        (running("./run.sh $OUT", env=env(OUT="/o")), False),
        ({"args": ["--out=$OUT"], "env": env(OUT="/o")}, False),
        ({"command": [], "args": ["python", "t.py", "$OUT"], "env": env(OUT="/o")}, False),
        (in_shell("# $(OUT)\nN=$((A)); OUT() { :; }; python t.py $(OUT) $(hostname)"), False),
        (in_shell("cat > Makefile <<'E'\na: $(CC)\nE\nmake"), False),
        ({"env": env(B="/b", A="$(B)/a", C="$$(D)", PATH="$PATH:/opt")}, False),
        ({"env": env(A="$(B)/a", B="/b"), **FROM_SECRET}, False),
        (running("python t.py '--prompt=What does `date` print?' '--script=echo $((1 + 1))'"), False),
        ({"env": env(SCRIPT="echo $((1 + 1)) $(date)")}, False),
        (in_shell("python t.py $(N)", env=env(N="$((2 * 8))")), False),
        (in_shell("python t.py --batch=$((2 * 8)) --run=`date`"), False),
        (in_shell("eval python t.py $A", env=env(B="/b", A="$B/a")), False),
        (in_shell("python t.py $(A)", env=env(B="/b", A="$B/a")), False),
        (in_shell("export A=$B/a; python t.py", env=env(B="/b", A="$B/a")), False),
    ],
)
def test_a_variable_that_stays_as_text(container, is_reported):
    assert verdicts(kinds.job_set(container=container)) == [(VARIABLE, WARNING)] * is_reported


def test_the_remedy_for_arithmetic_is_a_shell():
    in_value = running("torchrun t.py", env=env(A="8", TOTAL="$(($A*2))"))
    assert messages(own_trainjob(container=in_value)) == [
        "$((...)) stays as text in the value of TOTAL. Instead, export TOTAL in `bash -c`."
    ]
    in_option = running("torchrun --nproc-per-node=$(($(A)*2)) t.py", env=env(A="4"))
    assert messages(own_trainjob(container=in_option)) == [
        "No shell runs to expand $((...)), so torchrun gets it as text in --nproc-per-node, "
        "and exits at once. Run it with `bash -c`."
    ]


def test_the_variables_of_a_pytorch_job_in_a_trainjob():
    script = in_shell("torchrun --nnodes=$WORLD_SIZE --node_rank $RANK --master-addr=${MASTER_ADDR} t.py")
    assert verdicts(kinds.pytorch_job(container=script)) == []
    assert verdicts(own_trainjob(container=script)) == [(VARIABLE, ERROR), (VARIABLE, WARNING)]
    assert messages(own_trainjob(container=script)) == [
        f"Nothing sets ${name} in this kind of job, so it is empty in {flag}, and torchrun exits at once. "
        f"Leave the option out: torchrun reads {own}."
        for name, flag, own in (
            ("WORLD_SIZE", "--nnodes", "PET_NNODES"),
            ("RANK", "--node_rank", "PET_NODE_RANK"),
            ("MASTER_ADDR", "--master-addr", "PET_MASTER_ADDR"),
        )
    ]


@pytest.mark.parametrize("kind", [each for each in RANKS if each is not lone_trainjob])
def test_the_rank_of_another_kind_of_job(kind):
    for name in (
        "SLURM_NODEID",
        "NODE_RANK",
        "RANK" if kind is not kinds.pytorch_job else "LWS_WORKER_INDEX",
    ):
        assert verdicts(kind(3, container=in_shell(f"{STATIC} --node-rank=${name} t.py"))) == [
            (VARIABLE, ERROR)
        ]
        with_default = in_shell(f"{STATIC} --node-rank=${{{name}:-0}} t.py")
        assert [rule for rule, _ in verdicts(kind(3, container=with_default))] == [MEETING]


@pytest.mark.parametrize(
    ("script", "rules"),
    [
        ("R=$RANK; torchrun --node-rank=$R t.py", [VARIABLE]),
        ('echo "RANK=$RANK"; torchrun --node-rank=$RANK t.py', [VARIABLE]),
        ("torchrun --rdzv-backend=c10d --rdzv-endpoint=$MASTER_ADDR:29400 t.py", [VARIABLE]),
        ("export MASTER_ADDR=${MASTER_ADDR:-localhost}; torchrun --master-addr=$MASTER_ADDR t.py", [MEETING]),
        ("RANK=$PET_NODE_RANK; torchrun --node-rank=$RANK t.py", []),
        ("torchrun --node-rank=${RANK:-$PET_NODE_RANK} t.py", []),
        ("torchrun --node-rank=${PET_NODE_RANK:-0} t.py", []),
        ("torchrun --node-rank=$MY_INDEX t.py", []),
        ("torchrun --rdzv-endpoint=$MASTER_ADDR t.py", []),
        (": ${RANK:=$PET_NODE_RANK}; torchrun --node-rank=$RANK t.py", []),
        ("printf -v RANK %d $PET_NODE_RANK; torchrun --node-rank=$RANK t.py", []),
        ("read RANK < /rank; torchrun --node-rank=$RANK t.py", []),
        ("source /env.sh; torchrun --node-rank=$RANK t.py", []),
        ("export $(xargs < .env); torchrun --node-rank=${RANK:-0} t.py", []),
        ('if [ -n "$RANK" ]; then torchrun --node-rank=$RANK t.py; fi', []),
    ],
)
def test_what_a_script_makes_of_a_variable_that_its_pod_lacks(script, rules):
    assert [rule for rule, _ in verdicts(own_trainjob(container=in_shell(script)))] == rules


def test_a_template_may_fill_in_a_port_and_no_rank():
    script = "torchrun --nnodes=2 --master-addr=lead --master-port=${MASTER_PORT} --node-rank=${RANK} t.py"
    assert verdicts(kinds.job(container=in_shell(script))) == [(VARIABLE, ERROR), (VARIABLE, WARNING)]
    assert verdicts(kinds.job(container=in_shell(script, image="${IMAGE}"))) == [(VARIABLE, ERROR)]


def test_a_variable_may_come_from_what_is_not_at_hand(default_bundle):
    script = "torchrun --node-rank=$RANK t.py"
    assert verdicts(lone_trainjob(container=in_shell(script))) == []
    assert verdicts(kinds.trainjob(container=in_shell(script, **FROM_SECRET))) == []
    assert verdicts(kinds.trainjob(container={"args": ["bash", "-c", script]})) == []
    under_flux = train_job(numNodes=2, args=["bash", "-c", script])
    under_flux["spec"]["runtimeRef"] = {"name": "flux-launch"}
    assert verdicts([under_flux], "--bundle", default_bundle) == []


@pytest.mark.parametrize(
    ("flags", "is_reported"),
    [
        ("--rdzv-id=$RANDOM", True),
        ("--rdzv-id=run-$HOSTNAME", True),
        ("--rdzv-id=$(uuidgen)", True),
        ("--master-port=$((29500 + RANDOM % 99))", True),
        ("--rdzv-backend=c10d --rdzv-endpoint=$PET_MASTER_ADDR:$(shuf -i 2000-3000 -n 1)", True),
        ("--rdzv-id=RANDOM", False),
        ("--rdzv-id=${HOSTNAME%-*}", False),
        ("--rdzv-id=$(echo $HOSTNAME | cut -d- -f1)", False),
        ("--rdzv-id=$(date +%F)", False),
    ],
)
def test_a_value_that_each_pod_works_out_for_itself(flags, is_reported):
    script = in_shell(f"torchrun {flags} t.py")
    assert verdicts(own_trainjob(container=script)) == [(MEETING, ERROR)] * is_reported
    assert verdicts(own_trainjob(1, container=script)) == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("python t.py\n  --lr=1", "The line before --lr"),
        ("python t.py \\\n\n  --lr 1", "The line before --lr"),
        ("python t.py \\\n  # --seed 1 \\\n  --lr 1", "The line before --lr"),
        ("python t.py \\ \n  --lr 1", "A backslash has a space"),
        ("python t.py \\ # The rate:\n  --lr 1", "A backslash has a space"),
        ("python t.py \\ --lr 1", "A backslash has a space"),
        ("python t.py \\\n  --lr 1 \\\n  # --seed 1", None),
        ("# Train \\\npython t.py \\\n  `# The rate:` \\\n  --lr 1", None),
        ("A=(\n  --lr 1\n  --seed 1\n)\npython t.py ${A[@]}", None),
        ("A='\n  --lr 1\n'\npython t.py $A", None),
        ("case $1 in\n  --a|--b) echo;;\n  --c=*) echo;;\nesac", None),
        ("cat <<E\n  --lr \\ x\nE\npython t.py --sep \\  my\\ file", None),
    ],
)
def test_a_line_that_is_not_continued(script, cause):
    found = messages(kinds.job(container=in_shell(script)))
    assert [each.startswith(cause or "?") for each in found] == [True] * bool(cause), found


def test_a_script_that_lacks_its_dash_c():
    assert verdicts(kinds.job(container={"command": ["bash"], "args": ["cd /a\npython t.py"]})) == [
        (SYNTAX, ERROR)
    ]
    assert verdicts(kinds.job(container=running("bash /a/run.sh 'two words'"))) == []


@pytest.mark.parametrize("name", ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"])
def test_only_a_lone_pod_may_use_loopback(name):
    container = running("torchrun t.py", env=env(**{name: "lo"}))
    assert verdicts(own_trainjob(2, container)) == [(SETTING, WARNING)]
    assert verdicts(own_trainjob(1, container)) == []


def test_only_a_leader_worker_set_puts_its_variables_first():
    for kind, name in RANKS.items():
        expected = [] if kind is kinds.leader_worker_set else [(VARIABLE, WARNING)]
        assert verdicts(kind(container={"env": env(INDEX=f"$({name})")})) == expected


def test_a_value_that_reaches_an_option_is_reported_once_where_it_is_written():
    container = running(f"{STATIC} --node-rank=$(N) t.py", env=env(N="$(JOB_COMPLETION_INDEX)"))
    job = kinds.job(3, container=container)
    assert paths(job) == [(VARIABLE, "spec.template.spec.containers[0].env[0]")]
    assert messages(job) == [
        "$(JOB_COMPLETION_INDEX) stays as text in the value of N, as JOB_COMPLETION_INDEX is defined only "
        "after it. So torchrun gets it as text in --node-rank, and exits at once. "
        "Define JOB_COMPLETION_INDEX above it, or export N in `bash -c`."
    ]


def test_the_other_half_of_a_trainjob_may_define_a_variable():
    container = running("torchrun t.py $(DATA)")
    assert verdicts(own_trainjob(container=container)) == [(VARIABLE, WARNING)]
    assert verdicts(lone_trainjob(container=container)) == []
    assert verdicts(kinds.trainjob(container=container)[:1]) == []


def test_flux_launch_expands_no_argument(default_bundle):
    for word, expected in (("$SEED", [(VARIABLE, WARNING)]), ("$(SEED)", [])):
        job = train_job("flux-launch", args=["python", "t.py", word], env=env(SEED="1"))
        assert verdicts([job], "--bundle", default_bundle) == expected


@pytest.mark.parametrize(
    ("container", "placeholders"),
    [
        (running("torchrun --nproc-per-node=${GPUS} t.py"), True),
        (running("torchrun --nproc-per-node=${N} t.py", env=env(N="${N}")), True),
        (running("torchrun --nproc-per-node=$N t.py", env=env(N="${N}")), True),
        (running("torchrun --nproc-per-node=$(N) t.py", env=env(N="${GPUS}", NCCL_DEBUG="${LEVEL}")), True),
        (running("torchrun --master-port=$PET_MASTER_PORT t.py", image="a:${PET_MASTER_PORT}"), True),
        (running("torchrun --nproc-per-node=$GPUS --nnodes=NUM_NODES t.py"), False),
    ],
)
def test_what_a_template_may_fill_in_is_left_alone(container, placeholders):
    report = lint_json("-", stdin=dump_all(own_trainjob(container=container)))
    assert (report["findings"], len(report["unchecked"])) == ([], placeholders)


def test_a_variable_of_the_runtime_is_no_placeholder():
    on, _ = kinds.trainjob(container={"env": env(DATA="/data")})
    report = lint_json("-", stdin=dump_all([on, train_job(command=["torchrun", "t.py", "${DATA}"])]))
    assert ([each["rule"] for each in report["findings"]], report["unchecked"]) == ([VARIABLE], [])


@pytest.mark.parametrize(
    ("words", "severity"),
    [
        (["python t.py"], ERROR),
        (["A=1", "python", "t.py"], ERROR),
        (["python", "t.py --lr 1"], ERROR),
        (["torchrun", "--nproc-per-node 2", "t.py"], ERROR),
        (["mpirun", "-np 2", "./a"], ERROR),
        (["pip", "install", "a", "&&", "python", "t.py"], WARNING),
        (["python", "t.py", "|", "tee", "log"], WARNING),
        (["python", "t.py", ">", "log"], WARNING),
        (["bash", "-c", "python", "t.py"], WARNING),
        (["bash", "-c", "cd /app", "python t.py"], WARNING),
        (["bash", "-c", "python t.py", "--"], None),
        (["bash", "-c", 'python "$@"', "bash", "t.py"], None),
        (["python", "t.py", "--sep", "|", "--prompt", "a b", "--end", ";"], None),
        (["mpirun", "--mca", "plm_rsh_args", "-p 2222", "./a"], None),
        (["./run.sh", "a", "&&", "b"], None),
    ],
)
def test_shell_syntax_that_no_shell_reads(words, severity):
    assert verdicts(kinds.job(1, container={"command": words})) == [(SYNTAX, severity)] * bool(severity)


def test_a_runtimes_args_are_not_missed():
    on, _ = kinds.trainjob(container={"args": ["t.py", "--fast"]})
    assert verdicts([on, train_job(command=["bash", "-c", "torchrun u.py"])]) == []


@pytest.mark.parametrize("kind", RANKS)
@pytest.mark.parametrize(
    ("flags", "is_reported"),
    [
        ("--rdzv-backend=c10d", True),
        ("--rdzv_backend c10d --master-addr=lead", True),
        ("--rdzv-backend=c10d --rdzv-endpoint=localhost:29400", True),
        ("--rdzv-backend=c10d --rdzv-endpoint=$(POD):29400", True),
        ("--rdzv-backend=c10d --rdzv-endpoint=$(hostname)", True),
        ("--node-rank=$RANK --master_addr 127.0.0.1", True),
        ("--node-rank=$RANK --master-addr=0.0.0.0", True),
        ("--node-rank=$RANK --master-addr=$HOSTNAME.train", True),
        ("--node-rank=0 --master-addr=lead", True),
        ("--node_rank 1 --rdzv-endpoint=lead:1", True),
        ("--node-rank=$RANK --master-addr=lead", False),
        ("--node-rank=$RANK --master-addr=${HOSTNAME%-*}-0", False),
        ("--node-rank=$RANK --master-addr=localhost --rdzv-endpoint=lead:1", False),
        ("--node-rank=0 --master-addr=localhost --rdzv-backend=c10d --rdzv-endpoint=lead", False),
        ("--rdzv-backend=etcd-v2 --rdzv-endpoint=localhost:2379", False),
        ("--rdzv-backend=c10d $MORE", False),
    ],
)
def test_a_rendezvous_of_several_pods(kind, flags, is_reported):
    script = f"torchrun --nnodes=3 {flags} t.py".replace("$RANK", f"${RANKS[kind]}")
    container = in_shell(script, env=from_field("POD", "status.podIP"))
    expected = [(MEETING, ERROR if kind in ONE_GROUP else WARNING)]
    assert verdicts(kind(3, container=container)) == expected * is_reported


@pytest.mark.parametrize("kind", RANKS)
def test_what_only_some_controllers_give_torchrun(kind):
    is_given = kind in (*ONE_GROUP, lone_trainjob)
    for flags in ("", "--master-addr=lead", f"--node-rank=${RANKS[kind]}"):
        objects = kind(3, container=in_shell(f"torchrun --nnodes=3 {flags} t.py"))
        assert verdicts(objects) == ([] if is_given else [(MEETING, WARNING)])
    alone = running("torchrun --rdzv-backend=c10d --node-rank=0 t.py")
    assert verdicts(kind(1, container=alone)) == []


def test_the_rendezvous_may_come_from_variables():
    def given(**more):
        return verdicts(kinds.trainjob(container=running("torchrun t.py", **more)))

    assert given(env=env(PET_RDZV_BACKEND="c10d")) == [(MEETING, ERROR)]
    assert given(env=env(PET_RDZV_BACKEND="c10d", PET_RDZV_ENDPOINT="lead")) == []
    assert given(env=env(PET_RDZV_BACKEND="c10d"), **FROM_SECRET) == []
    for start in ("", "source env.sh;", "read R;", "for h in $HOSTS; do ((R++)); done;"):
        container = in_shell(f"{start} torchrun --node-rank=$R t.py", env=env(R="0"))
        assert verdicts(kinds.trainjob(container=container)) == ([] if start else [(MEETING, ERROR)])


def test_a_later_stage_on_one_node_is_no_peer():
    lead = member("lead", container=running(f"{STATIC} --node-rank=0 t.py"))
    others = member("others", 2, container=in_shell(f"{STATIC} --node-rank=$((JOB_COMPLETION_INDEX+1)) t.py"))
    after = {"dependsOn": [{"name": "others", "status": "Complete"}]}
    assert (
        verdicts(job_set_of(lead, others, member("test", 1, after, container=running("torchrun e.py")))) == []
    )


def test_a_pytorch_job_without_a_master_needs_its_elastic_policy():
    for spec, expected in (({}, [(MEETING, ERROR)]), ({"elasticPolicy": {}}, [])):
        (job,) = kinds.pytorch_job(3, spec=spec, container=running("torchrun t.py"))
        del job["spec"]["pytorchReplicaSpecs"]["Master"]
        assert verdicts([job]) == expected


@pytest.mark.parametrize(
    ("lead", "other", "is_reported"),
    [
        ("--node-rank=0 --master-addr=localhost", "--node-rank=1 --master-addr=lead", False),
        ("--node-rank=0 --master-addr=lead", "--node-rank=0 --master-addr=lead", True),
        ("--node-rank=0 --master-addr=lead", "--node-rank=2 --master-addr=lead", True),
        ("--node-rank=0 --master-addr=lead", "--node-rank=1 --master-addr=localhost", True),
    ],
)
@pytest.mark.parametrize("groups", [1, 2])
def test_each_role_may_have_a_fixed_rank(lead, other, is_reported, groups):
    roles = (
        member(name, fields={"replicas": groups}, container=running(f"torchrun --nnodes=2 {flags} t.py"))
        for name, flags in (("a", lead), ("b", other))
    )
    assert verdicts(job_set_of(*roles)) == [(MEETING, WARNING)] * is_reported


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--nproc-per-node=all t.py", [(OPTION, ERROR)]),
        ("--nproc_per_node 8.0 t.py", [(OPTION, ERROR)]),
        ("--nnodes=2-4 t.py", [(OPTION, ERROR)]),
        ("--nnodes=4:2 t.py", [(OPTION, ERROR)]),
        ("--nprocs-per-node=8 t.py", [(OPTION, ERROR)]),
        ("--rdzv-endpoint=lead t.py", [(OPTION, ERROR)]),
        ("--rdzv-backend=c10d --rdzv-endpoint=tcp://lead:1 t.py", [(OPTION, ERROR)]),
        ("t.py --nproc_per_node=8", [(OPTION, WARNING)]),
        ("--nproc-per-node=8 t.py --nproc_per_node=8", []),
        ("--nproc=auto -t3 --log_dir logs --print-the-weather=1 -m t", []),
    ],
)
def test_options_that_torchrun_refuses_or_never_sees(words, expected):
    assert verdicts(own_trainjob(container=running(f"torchrun {words}"))) == expected


@pytest.mark.parametrize("kind", RANKS)
def test_more_processes_than_gpus(kind):
    def starting(processes, **more):
        return verdicts(kind(1, container=running(f"torchrun --nproc_per_node={processes} t.py", **more)))

    assert starting(8, resources=gpus(4)) == [(GPUS, WARNING)]
    assert starting(4, resources=gpus(4)) == starting(8) == starting("gpu", resources=gpus(4)) == []
    assert starting("gpu") == ([] if kind is lone_trainjob else [(GPUS, WARNING)])


def test_a_pytorch_jobs_own_count_is_reported_at_its_field():
    job = kinds.pytorch_job(spec={"nprocPerNode": "8"}, container=running("torchrun t.py", resources=gpus(4)))
    assert paths(job) == [(GPUS, "spec.nprocPerNode")]


def mpi_v2(launcher, **spec):
    return kinds.mpi_job(
        launcher=launcher, spec={"slotsPerWorker": 4, **spec}, container={"resources": gpus(4)}
    )


def mpi_v1(launcher):
    return [{**mpi_v2(launcher)[0], "apiVersion": "kubeflow.org/v1"}]


def mpi_trainjob(launcher, as_node=True):
    return [mpi_runtime(as_node), train_job(numNodes=2, resourcesPerNode=gpus(4), **launcher)]


@pytest.mark.parametrize("kind", [mpi_v1, mpi_v2, mpi_trainjob])
@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        *((each, SLOTS) for each in ("-np 9", "-n 9", "-c 9", "-N 5", "--npernode 5", "--map-by ppr:5:node")),
        ("--allow-run-as-root -x A --mca a b --bind-to none --hostfile /etc/mpi/hostfile -np 9", SLOTS),
        ("-np 8 -N 2", SLOTS),
        ("-np 8 -H a:2,b:2", SLOTS),
        ("-np 9 --mca rmaps_base_oversubscribe 0", SLOTS),
        ("-np 9 --oversubscribe", GPUS),
        ("-np 9 --map-by slot:OVERSUBSCRIBE", GPUS),
        ("-np 9 --mca rmaps_base_oversubscribe 1", GPUS),
        ("-np 10 -ppn 5", GPUS),
        *(
            (each, None)
            for each in ("", "-np 8", "-N 4", "-np 8 --map-by ppr:2:socket", "-np 8 --oversubscribe")
        ),
        *((f"-np 9 {each}", None) for each in ("--hostfile /my/hosts", "-H a,b", "$MORE", "--tune file")),
    ],
)
def test_ranks_and_slots(kind, flags, rule):
    expected = [(rule, ERROR if rule == SLOTS else WARNING)] if rule else []
    assert verdicts(kind(in_shell(f"mpirun {flags} ./a -n 99"))) == expected


def test_what_else_decides_the_slots():
    twelve = running("mpirun -np 12 ./a")
    assert verdicts(mpi_v2(twelve, runLauncherAsWorker=True)) == []
    assert verdicts(mpi_v1({**twelve, "resources": gpus(4)})) == []
    for job in (
        mpi_v2(twelve, mpiImplementation="Intel"),
        mpi_v2(twelve, mpiImplementation="MPICH"),
        mpi_v2({**twelve, "env": env(OMPI_MCA_rmaps_base_oversubscribe="1")}),
        mpi_v2(running("mpirun ./a"), slotsPerWorker=8),
    ):
        assert verdicts(job) == [(GPUS, WARNING)]
    assert verdicts([train_job(numNodes=2, numProcPerNode=4, **twelve)]) == [(SLOTS, WARNING)]
    assert verdicts([train_job(numNodes=2, **twelve)]) == []


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("GLOO_SOCKET_IFNAME", ["^lo", "=eth0", "eth", "eth0, eth1", "eth*"], ["eth0", "eth0,ens5"]),
        ("NCCL_SOCKET_IFNAME", ["eth0 eth1", "^lo,^docker", "eth*", "=^lo"], ["^lo,docker", "^=lo", "eth"]),
        ("NCCL_IB_HCA", ["mlx5_0;mlx5_1", "mlx5_[0-3]"], ["=mlx5_0:1,mlx5_1:1", "<your devices>"]),
        ("NCCL_IB_DISABLE", ["true", "Yes"], ["1", "false"]),
        ("NCCL_BUFFSIZE", ["8M"], ["8388608"]),
        ("NCCL_DEBUG", ["DEBUG", "1", "WARN,INFO"], ["info", "OFF", ""]),
    ],
)
def test_settings_of_gloo_and_nccl(name, wrong, right):
    for value in (*wrong, *right):
        for container in (
            {"env": env(**{name: value})},
            in_shell(f"export {name}='{value}'; ./a"),
            in_shell(f"{name}=$V ./a", env=env(V=value)),
            {"command": ["mpirun", "-x", f"{name}={value}", "./a"]},
        ):
            assert verdicts(kinds.job(container=container)) == [(SETTING, WARNING)] * (value in wrong), value


def test_a_setting_that_the_script_replaces_does_no_harm():
    container = in_shell("GLOO_SOCKET_IFNAME=eth0 ./a", env=env(GLOO_SOCKET_IFNAME="^lo"))
    assert verdicts(kinds.job(container=container)) == []


def test_a_message_shows_no_secret():
    container = running("torchrun --nproc-per-node=$(TOKEN) t.py", env=env(TOKEN="hush-1234-hush"))
    assert messages(own_trainjob(container=container)) == [
        "torchrun exits at once, as --nproc-per-node is '***'. Give it a number from 1, auto, gpu or cpu."
    ]


def test_a_message_names_the_variable_that_a_hidden_value_refers_to():
    variables = env(
        ENDPOINT="$(FIRST_HOST_NAME):29500",
        OUTPUT_FOLDER="/data",
        CHECKPOINTS="$OUTPUT_FOLDER/hush-1234-hush",
        EXTRA="--out $OUTPUT_FOLDER --quiet",
        ADDRESS="$(hostname -i)",
    )
    assert messages(own_trainjob(container=running("torchrun t.py", env=variables))) == [
        "$(FIRST_HOST_NAME) stays as text in the value of ENDPOINT, as FIRST_HOST_NAME is not in env. "
        "Define FIRST_HOST_NAME above it, or export ENDPOINT in `bash -c`.",
        "Nothing expands $OUTPUT_FOLDER in the value of CHECKPOINTS. "
        "Write $(OUTPUT_FOLDER), which the kubelet expands.",
        "$(hostname) stays as text in the value of ADDRESS. Instead, export ADDRESS in `bash -c`.",
    ]


def test_jobs_of_a_sweep_are_told_apart_by_the_values_that_are_read():
    def job(name, **values):
        variables = env(**{"N": "1", "NCCL_DEBUG": "INFO", "SEED": "1"} | values)
        return train_job(name=name, **running("torchrun --nproc-per-node=$(N) t.py", env=variables))

    jobs = [job("a"), job("b", SEED="2"), job("c", N="x"), job("d", NCCL_DEBUG="x"), job("e", SEED="$(X)")]
    jobs.append(job("f", SEED="`date`"))
    report = lint_json("-", stdin=dump_all([runtime(), *jobs]))
    found = [(each["object"][-1], each["rule"]) for each in report["findings"]]
    assert found == [("c", OPTION), ("d", SETTING), ("e", VARIABLE), ("f", VARIABLE)]
