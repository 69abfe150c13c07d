"""Faults of a runtime that no TrainJob can put right."""

from collections.abc import Iterator

from trainstack.kube.violations import Violation
from trainstack.lint.rules.checks import runtime_check
from trainstack.trainer.constants import ANCESTOR_LABEL, JOBS_PATH, NODE, PLAIN, RENDEZVOUS_PORT
from trainstack.trainer.rendezvous import PORT, same_port
from trainstack.workloads.trainjob import KnownRuntime

MASTER_ADDRESS = "job/master-address"

_SPEC = JOBS_PATH[:-1]
_WITH_PORT = ("torch", "jax", "xgboost")


@runtime_check
def trainer_job(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    if joined.runtime.policy != PLAIN and joined.trainer is None:
        message = (
            f"No replicated job has the label {ANCESTOR_LABEL}: trainer, so a TrainJob's settings reach "
            "no pod. Add it to the template of the job that trains."
        )
        yield Violation("job/no-trainer-job", JOBS_PATH, message)


@runtime_check
def master_address(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    trainer, network = joined.trainer, joined.spec.get("network", {})
    if trainer is None or joined.runtime.policy not in (*_WITH_PORT, "flux"):
        return
    fact = "Trainer tells the pods to meet at JOB-node-0-0.JOB, a name that won't exist."
    if trainer.name != NODE:
        yield Violation(MASTER_ADDRESS, runtime.job_path(trainer, "name"), f"{fact} Call this job '{NODE}'.")
    if "subdomain" in network:
        yield Violation(MASTER_ADDRESS, (*_SPEC, "network", "subdomain"), f"{fact} Remove the subdomain.")
    if network.get("enableDNSHostnames") is False:
        yield Violation(MASTER_ADDRESS, (*_SPEC, "network", "enableDNSHostnames"), f"{fact} Set it to true.")


@runtime_check
def replaced_port(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    trainer, container = joined.trainer, joined.trainer_container
    if not (trainer and container and joined.runtime.policy in _WITH_PORT):
        return
    for index, port in enumerate(container.get("ports", ())):
        if same_port(port, PORT, joined.version):
            if port["containerPort"] != RENDEZVOUS_PORT:
                message = (
                    f"Trainer {joined.version} replaces a port without a name with its own, "
                    f"{RENDEZVOUS_PORT}, so {port['containerPort']} is lost. Give it a name."
                )
                yield Violation("job/port-replaced", runtime.node_path(trainer, "ports", index), message)
            return
