"""The two Flux runtimes. One pod can't rejoin a running instance, so their pods never restart."""

from typing import Any

from trainstack.bundle.origins import as_text
from trainstack.bundle.runtimes.jobs import fail_at_once, header, one_job
from trainstack.bundle.runtimes.settings import RuntimeSetup
from trainstack.bundle.runtimes.supervisors import ReadFile
from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import FLUX_SCRIPTS, LAUNCHER_LABEL

_SCRIPTS = {"name": FLUX_SCRIPTS, "mountPath": "/etc/flux-config", "readOnly": True}
_INSTALL = {"name": "flux-install", "mountPath": "/mnt/flux"}

# A pod that was killed (137), or stopped by a signal or by the loss of a peer (143), doesn't fail the Job
# yet: Flux ends the other pods. So the lead, whose log is the job's output, is not deleted, and an evicted
# pod is known as such even if it is the last to end. Any other exit code fails the Job at once.
_JOB = {
    **fail_at_once({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [137, 143]}}),
    "completionMode": "Indexed",
    "backoffLimit": None,
    "backoffLimitPerIndex": 0,
}


def distributed(read: ReadFile, this: RuntimeSetup) -> Object:
    """Trainer's own Flux policy. Its controller adds the installer, the volumes and its entrypoint."""
    # Its /dev/shm serves Trainer 2.2 and `trainstack render`. Lint still warns in each job that needs one.
    top = header(this.name, "flux", annotations={"trainstack/ignore": "job/flux-shared-memory"})
    env = [{"name": "FLUX_VIEW_IMAGE", "value": _view(this)}]
    return one_job(read, this, top, {"flux": {}}, {"container": {"env": env}})


def launch(read: ReadFile, this: RuntimeSetup, script_values: Object) -> Object:
    """Flux under our own entrypoint. A TrainJob gives its command as `args`.

    The torch policy is here only for its PET_ variables, which tell each pod the job's size and its lead.
    """
    env = {"BASH_ENV": "/etc/flux-config/sdk.sh", "FLUX_INSTALLED_VIEW": _view(this)}
    if this.fullnode:
        env["FLUX_GPUS_PER_NODE"] = as_text(this.values["machine"]["gpus"])
    container = {
        "command": ["/bin/bash", "/etc/flux-config/entrypoint.sh"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [
            _SCRIPTS,
            _INSTALL,
            {"name": "spack-install", "mountPath": "/opt/software"},
            {"name": "flux-seed", "mountPath": "/curve", "readOnly": True},
        ],
    }
    installer = {
        "name": "flux-installer",
        "image": _view(this),
        "command": ["/bin/bash", "/etc/flux-config/init.sh"],
        "securityContext": this.sidecar_security,
        "volumeMounts": [_SCRIPTS, _INSTALL, {"name": "spack-install", "mountPath": "/mnt/flux-software"}],
    }
    seed = dig(script_values, "seed", "existingSecret") or "flux-seed"
    volumes = [
        {"name": FLUX_SCRIPTS, "configMap": {"name": FLUX_SCRIPTS}},
        {"name": "flux-install", "emptyDir": {}},
        {"name": "spack-install", "emptyDir": {}},
        {"name": "flux-seed", "secret": {"secretName": seed, "defaultMode": 0o444}},
    ]
    layer = {"container": container, "spec": {"initContainers": [installer], "volumes": volumes}}
    top = header(this.name, "flux", {LAUNCHER_LABEL: "flux"})
    return one_job(read, this, top, {"torch": {}}, layer, job=_JOB)


def _view(this: RuntimeSetup) -> Any:
    """The image that a runtime copies Flux from."""
    tag = "arm-jammy" if this.values["machine"]["arch"] == "arm64" else "tag-jammy"
    return this.settings.get("viewImage") or f"ghcr.io/converged-computing/flux-view-ubuntu:{tag}"
