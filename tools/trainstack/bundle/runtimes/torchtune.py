"""Fine-tuning with TorchTune. overlays/mixins/torchtune.yaml holds the runtimes' settings.

Two initializers download a dataset and a model to the job's own volume, and then the trainer starts.
"""

from trainstack.bundle.runtimes.jobs import NEVER_RESTART, fail_at_once, header, job_template, one_job
from trainstack.bundle.runtimes.pods import side_pod
from trainstack.bundle.runtimes.settings import RuntimeSetup
from trainstack.bundle.runtimes.supervisors import ReadFile
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import INITIALIZERS

# Trainer insists on this name, and its initializers on this path.
_MOUNT = {"name": "initializer", "mountPath": "/workspace"}
_PATHS = (
    "dataset=torchtune.datasets.instruct_dataset",
    "dataset.source=parquet",
    "dataset.data_dir=/workspace/dataset/data",
    "dataset.column_map={input: instruction, output: output}",
    "output_dir=/workspace/output",
    "checkpointer.checkpoint_dir=/workspace/model",
)


def runtime(read: ReadFile, this: RuntimeSetup) -> Object:
    # For a job whose command is [tune, run], Trainer chooses the recipe and config, and keeps our paths.
    command = ["tune", "run", "full_finetune_distributed", "--config", this.need("config"), *_PATHS]
    tokenizer = sorted(this.need("tokenizer").items(), key=lambda pair: pair[0].lower())
    command += [f"tokenizer.{key}=/workspace/model/{path}" for key, path in tokenizer if path]
    machine = this.values["machine"]
    gpu = {"resources": {"limits": {machine["gpuResource"]: 1}}} if machine["gpus"] != 0 else {}
    return one_job(
        read,
        this,
        header(this.name, "torchtune"),
        {"torch": {}},
        {"container": {"command": command, **gpu, "volumeMounts": [_MOUNT]}},
        replicated={"dependsOn": [{"name": name, "status": "Complete"} for name in INITIALIZERS.values()]},
        jobset={"volumeClaimPolicies": [_claim_policy(this)]},
        before=[_initializer(this, part, name) for part, name in INITIALIZERS.items()],
    )


def _initializer(this: RuntimeSetup, part: str, name: str) -> Object:
    """The replicated job that downloads the "dataset" or the "model"."""
    env = [{"name": "STORAGE_URI", "value": this.need(part, "storageUri")}]
    container = {"name": name, "image": this.need(part, "image"), "env": env, "volumeMounts": [_MOUNT]}
    pod = side_pod(this, {"spec": NEVER_RESTART, "container": container})
    return {"name": name, "template": job_template(fail_at_once(), pod, name)}


def _claim_policy(this: RuntimeSetup) -> Object:
    spec: Object = {"accessModes": [this.need("workspace", "accessMode")]}
    if (storage_class := this.settings["workspace"].get("storageClassName")) is not None:
        spec["storageClassName"] = storage_class
    spec["resources"] = {"requests": {"storage": this.need("workspace", "size")}}
    return {
        "retentionPolicy": {"whenDeleted": "Retain" if this.need("workspace", "keep") else "Delete"},
        "templates": [{"metadata": {"name": _MOUNT["name"]}, "spec": spec}],
    }
