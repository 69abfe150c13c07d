"""What lint predicts of a command happens under a real kubelet, and between real pods."""

import re

from pods.images.catalog import image
from support.job_kinds import verdicts
from trainer.made import env, train_job

ON = "torch-distributed"
SHOW_WORLD = ["--no-python", "sh", "-c", "echo a world of $WORLD_SIZE"]


def submit(training, trainjob, *expected):
    assert [rule for rule, _ in verdicts([trainjob], "--bundle", training.bundle)] == list(expected)
    return training.submit(trainjob)


def test_what_the_kubelet_leaves_as_text(training):
    training.install()
    variables = env(A="a", EARLY="$(LATE)", LATE="$(A)", PLAIN="$A", ADDED="$(PET_NNODES)")
    variables += env(INDEX="$(JOB_COMPLETION_INDEX)")
    words = ["$(A)", "$A", "$$(A)", "$(NONE)", "$(PET_NNODES)", "$(JOB_COMPLETION_INDEX)"]
    words += (f"$({each['name']})" for each in variables[1:])
    trainjob = train_job(ON, image=image("debian"), command=["echo", *words], env=variables)
    job = submit(training, trainjob, "job/unexpanded-variable")
    job.wait_for_log("a $A $(A) $(NONE) 1 0 $(LATE) a $A $(PET_NNODES) $(JOB_COMPLETION_INDEX)")


def test_commands_whose_pods_never_meet(training, long_run):
    training.install()

    def start(*flags, expected=("job/rendezvous",)):
        command = ["torchrun", "--rdzv-conf=join_timeout=20,timeout=20", *flags, *SHOW_WORLD]
        return submit(training, train_job(ON, numNodes=2, numProcPerNode=1, command=command), *expected)

    for job in (start("--rdzv-backend=c10d"), start("--node-rank=0")):
        assert job.wait() == "Failed", job.report()
        assert (
            re.search("RendezvousTimeoutError|DistStoreError", job.logs()) and "a world of" not in job.logs()
        )
    endpoint = "--rdzv-endpoint=$(PET_MASTER_ADDR):$(PET_MASTER_PORT)"
    start("--rdzv-backend=c10d", endpoint, expected=()).wait_for_log("a world of 2", count=2)
