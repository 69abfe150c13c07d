"""torchtune, which a job on a torch runtime asks for with the command `[tune, run]`."""

from collections.abc import Iterator

from trainstack.documents import FieldPath
from trainstack.kube.violations import Violation
from trainstack.trainer.constants import NODES_PATH, RENDEZVOUS_PORT, TRAINER, TRAINER_PATH
from trainstack.trainer.join import Joined
from trainstack.trainer.model import TrainJob
from trainstack.trainer.rendezvous import master_address
from trainstack.trainer.resources import counted_resources, gpu_count
from trainstack.trainer.versions import Behaviour

COMMAND = ["tune", "run"]
_MANAGED = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")
_SMALL_LLAMAS = ("llama3_2/1B", "llama3_2/3B")
_MULTINODE_MODEL = "llama3_3/70B"
_QWEN = "qwen2_5/1.5B"
_NAME_PATH = ("spec", "runtimeRef", "name")


def is_used(job: TrainJob) -> bool:
    """Whether the job's command is exactly `tune run`."""
    return job.trainer.get("command") == COMMAND


def command(joined: Joined, nodes: int, processes: int | str) -> list[str]:
    """`tune run`, the recipe and config that fit the job, and the paths that the runtime manages."""
    gpus = gpu_count(counted_resources(joined))
    words = list(COMMAND)
    if nodes > 1 or (processes if isinstance(processes, int) else gpus) > 1:
        words.append(f"--rdzv_endpoint={master_address(joined)}:{RENDEZVOUS_PORT}")
    single = nodes == 1 and 1 in (processes, gpus)
    method = _method(joined) if nodes == 1 else "full"
    layout = "single_device" if single else "distributed"
    recipe = f"{'full' if method == 'full' else 'lora'}_finetune_{layout}"
    scale = "_multinode" if nodes > 1 else f"_{layout}" if single else ""
    words += [recipe, "--config", f"{_model(joined.job)}_{method}{scale}"]
    for pod_set in joined.with_ancestor(TRAINER):
        words += filter(_is_managed, pod_set.original().get("command", ()))
    return words


def refusals(joined: Joined) -> Iterator[Violation]:
    """The limits that the webhook puts on a torchtune job."""
    model, trainer = _model(joined.job), joined.job.trainer
    inherits = joined.version.has(Behaviour.CHECKS_INHERITED_TORCHTUNE_NODES)
    inherited = joined.trainer.count if joined.trainer and inherits else 1
    nodes, method = trainer.get("numNodes", inherited), _method(joined)
    if model not in (*_SMALL_LLAMAS, _MULTINODE_MODEL, _QWEN):
        yield _refusal(
            _NAME_PATH,
            "Trainer reads the torchtune model from the runtime's name, and knows no model in this one. "
            "Call it PREFIX-llama3.2-1b, PREFIX-llama3.2-3b, PREFIX-llama3.3-70b or PREFIX-qwen2.5-1.5b.",
        )
    if nodes > 1 and model != _MULTINODE_MODEL:
        message = f"torchtune trains only {_MULTINODE_MODEL} on several nodes. Set numNodes: 1."
        yield _refusal(NODES_PATH, message)
    if nodes == 1 and method == "qlora":
        yield from _qlora_refusals(joined, model)
    if not joined.version.has(Behaviour.CHECKS_TORCHTUNE_ARGUMENTS):
        return
    if nodes > 1 and method != "full":
        message = "torchtune runs LoRA on one node only. Set numNodes: 1, or drop the LoRA arguments."
        yield _refusal(NODES_PATH, message)
    for index, argument in enumerate(trainer.get("args", ())):
        if _is_managed(argument):
            key = argument.partition("=")[0]
            yield _refusal((*TRAINER_PATH, "args", index), f"The runtime sets '{key}'. Remove this argument.")


def _qlora_refusals(joined: Joined, model: str) -> Iterator[Violation]:
    single = 1 in (joined.job.trainer.get("numProcPerNode"), gpu_count(counted_resources(joined)))
    if model == _QWEN:
        yield _refusal(_NAME_PATH, f"torchtune has no QLoRA config for {model}. Drop model.quantize_base.")
    if model in _SMALL_LLAMAS and not single:
        message = f"QLoRA of {model} runs on one device only. Ask for 1 GPU, or set numProcPerNode: 1."
        for field in ("numProcPerNode", "resourcesPerNode"):
            yield _refusal((*TRAINER_PATH, field), message)


def _refusal(path: FieldPath, message: str) -> Violation:
    return Violation("admission/torchtune", path, message)


def _model(job: TrainJob) -> str:
    """`torchtune-llama3.2-1b` stands for `llama3_2/1B`."""
    parts = job.runtime_key.name.split("-")
    return f"{parts[1].replace('.', '_')}/{parts[2].upper()}" if len(parts) == 3 else ""


def _method(joined: Joined) -> str:
    """`qlora`, `lora` or `full`, from the job's arguments."""
    arguments = joined.job.trainer.get("args", ())

    def is_on(option: str) -> bool:
        if not joined.version.has(Behaviour.CHECKS_TORCHTUNE_ARGUMENTS):  # The value is not looked at.
            return any(option in argument for argument in arguments)
        pairs = (argument.partition("=") for argument in arguments)
        return any(option in key and value.strip().lower() == "true" for key, _, value in pairs)

    if is_on("model.quantize_base") and not is_on("model.use_dora"):
        return "qlora"
    return "lora" if any("model.lora_attn_modules" in argument for argument in arguments) else "full"


def _is_managed(argument: str) -> bool:
    return argument.partition("=")[0] in _MANAGED
