"""Asking `trainstack why` about a job on the cluster."""

import re
import time

from support.commands import TRAINSTACK
from trainstack.documents import dump


def why(training, job, *flags):
    return training.cluster.run(*TRAINSTACK, "why", f"{job.namespace}/{job.name}", *flags)


def await_answer(training, job, expected, *flags, seconds=180):
    """Wait until the first line is `expected`, after the job's name, and return the whole answer.

    In `expected`, POD stands for one of the job's pods, NODE for a node, and ... for anything.
    """
    words = {"POD": f"{job.name}-[-a-z0-9]+", "NODE": "[-a-z0-9]+", re.escape("..."): ".*"}
    pattern = re.escape(f"{job.namespace}/{job.name} {expected}")
    for word, meaning in words.items():
        pattern = pattern.replace(word, meaning)
    deadline = time.monotonic() + seconds
    while not re.fullmatch(pattern, (answer := why(training, job, *flags)).out.partition("\n")[0]):
        assert answer.code in (0, 1), answer.err
        assert time.monotonic() < deadline, f"wanted: {expected}\n{answer.out}{answer.err}\n{job.report()}"
        time.sleep(3)
    print(answer.out)
    assert answer.code == (0 if expected.startswith(("is running", "has succeeded")) else 1)
    return answer.out


def member_kubeconfig(training, folder, team):
    """The Python client can't impersonate, so an account stands for a member, with a member's roles."""
    kubectl = training.cluster.kubectl
    metadata = {"name": "member", "namespace": team}
    training.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    for kind, role in (("rolebinding", "member"), ("clusterrolebinding", "reader")):
        name = (kind, f"{team}-account-as-{role}", f"--namespace={team}")
        kubectl(
            "create", *name, f"--clusterrole=trainstack-team-{role}", f"--serviceaccount={team}:member"
        ).ok()
        training.undo.callback(kubectl, "delete", *name)
    (config,) = kubectl("config", "view", "--raw", "--minify").ok().objects
    config["users"][0]["user"] = {"token": kubectl("create", "token", "member", "-n", team).ok().out.strip()}
    config["contexts"][0]["context"]["namespace"] = team
    (folder / f"member-of-{team}").write_text(dump(config))
    return folder / f"member-of-{team}"
