"""What is known to be no secret. Names are listed whole: a prefix such as NCCL_ proves nothing."""

import re

_VARIABLES_BY_PREFIX = {
    "NCCL_": """
        ALGO ASYNC_ERROR_HANDLING BLOCKING_WAIT BUFFSIZE COLLNET_ENABLE CONF_FILE CROSS_NIC CUMEM_ENABLE
        CUMEM_HOST_ENABLE DEBUG DEBUG_FILE DEBUG_SUBSYS DMABUF_ENABLE FASTRAK_CTRL_DEV FASTRAK_IFNAME
        FASTRAK_LLCM_DEVICE_DIRECTORY IB_ADAPTIVE_ROUTING IB_DISABLE IB_GID_INDEX IB_HCA
        IB_PCI_RELAXED_ORDERING IB_QPS_PER_CONNECTION IB_RETRY_CNT IB_SL IB_SPLIT_DATA_ON_QPS IB_TC IB_TIMEOUT
        IGNORE_CPU_AFFINITY LIB_DIR MAX_NCHANNELS MIN_NCHANNELS MNNVL_ENABLE NET NET_GDR_C2C NET_GDR_LEVEL
        NET_GDR_READ NET_PLUGIN NSOCKS_PERTHREAD NVLS_ENABLE P2P_DISABLE P2P_LEVEL P2P_NET_CHUNKSIZE PROTO
        PXN_DISABLE SHM_DISABLE SOCKET_FAMILY SOCKET_IFNAME SOCKET_NTHREADS TOPO_FILE TUNER_PLUGIN
    """,
    "FI_": "EFA_FORK_SAFE EFA_USE_DEVICE_RDMA EFA_USE_HUGE_PAGE LOG_LEVEL PROVIDER",
    "UCX_": "NET_DEVICES TLS",
    "CUDA_": "DEVICE_MAX_CONNECTIONS LAUNCH_BLOCKING VISIBLE_DEVICES",
    "NVIDIA_": "DRIVER_CAPABILITIES VISIBLE_DEVICES",
    "TORCH_": """
        CPP_LOG_LEVEL DISTRIBUTED_DEBUG ELASTIC_SHUTDOWN_TIMEOUT NCCL_ASYNC_ERROR_HANDLING NCCL_BLOCKING_WAIT
    """,
    "PET_": """
        MASTER_ADDR MASTER_PORT MAX_RESTARTS NNODES NODE_RANK NPROC_PER_NODE RDZV_BACKEND RDZV_CONF
        RDZV_ENDPOINT RDZV_ID
    """,
    "JAX_": "COORDINATOR_ADDRESS NUM_PROCESSES PLATFORMS PROCESS_ID",
    "DMLC_": "NUM_WORKER TASK_ID TRACKER_PORT TRACKER_URI",
    "OMPI_MCA_": """
        orte_default_hostfile orte_fork_agent orte_keep_fqdn_hostnames orte_set_default_slots plm_rsh_args
    """,
    "PRTE_MCA_": """
        odls_base_exec_agent plm_ssh_args prte_default_hostfile prte_keep_fqdn_hostnames
        prte_set_default_slots
    """,
    "FLUX_": """
        CPUS_PER_NODE CPU_BINDING GPUS_PER_NODE GPU_BINDING INSTALLED_VIEW LEAD_ADDRESS NETWORK_DEVICE
        NUM_NODES PROCS_PER_NODE QUEUE_POLICY RUN_OPTIONS STALL_TIMEOUT START_TIMEOUT STOP_TIMEOUT VIEW_IMAGE
    """,
    "": """
        BASH_ENV COORDINATOR_ADDRESS GLOO_SOCKET_IFNAME HOME LD_LIBRARY_PATH LOCAL_RANK LOCAL_WORLD_SIZE
        MASTER_ADDR MASTER_ADDRESS MASTER_PORT NODE_RANK OFED_BLACKLIST_MODULES_FILE OMP_NUM_THREADS PATH
        PYTHONPATH PYTHONUNBUFFERED PYTORCH_CUDA_ALLOC_CONF RANK RDZV_ENDPOINT RUNTIME_CONFIG_SOURCE
        MALLOC_ARENA_MAX PYTHON_EXEC STORAGE_URI TRAINSTACK_FABRIC_SCRIPT WORLD_SIZE
        HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy
    """,
}
VARIABLES = {prefix + name for prefix, names in _VARIABLES_BY_PREFIX.items() for name in names.split()}
"""A credential inside such a value, as in a proxy's address, is still hidden."""

_FLAGS_BY_USE = {
    "launchers": """
        np bind-to env hostfile map-by master-addr master-port max-restarts mca module nnodes
        node-rank nproc-per-node npernode num-gpus num-nodes num-processes rdzv-backend rdzv-conf
        rdzv-endpoint rdzv-id standalone no-python
    """,
    "training": """
        backend batch-size config data-dir dataset dataset-name device dtype epochs log-level max-steps model
        model-name model-name-or-path optimizer output-dir precision seed steps strategy
    """,
    "resident programs": "gpu-resource namespace time-limits",
}
_FLAGS = frozenset(name for names in _FLAGS_BY_USE.values() for name in names.split())
_SHORT_FLAGS = ("-e", "-f", "-m", "-n", "-o", "-r", "-x")

KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "CustomResourceDefinition")
"""Such an object holds rules, whose messages may give a command to run."""
_MONITORING_KINDS = ("ServiceMonitor", "PrometheusRule", "AlertmanagerConfig")
"""Ours only name their Secrets. Another's may have an address or a token in it."""

_PARAMETERS = (
    "api-version branch egg format page path ref revision subdirectory timeout var-id var-team version"
)
PARAMETERS = frozenset(_PARAMETERS.split())
"""Those of an address's query."""

_REFERENCE = r"\$\(\w+\)|\$\{\w+\}|\$[A-Z_]+|\$[0-9@*]|\{\{[-\w\s.$|]*\}\}"
_PLAIN = (
    r"-?\d{1,5}(?:\.\d{1,8})?(?:e-?\d{1,2})?(?:[KMGT]i?|m?s|[mh])?|auto|job-agent|none|pipefail|\$[a-z_]+"
    rf"|(?:\.{{0,2}}|~|{_REFERENCE})/[\w./${{}}()-]*|\.|[a-z][a-z0-9+]*://\S*"
    r"|[\w./-]+\.(?:py|sh|ya?ml|jsonl?|toml|txt|csv|pt|ckpt)"
)


def is_our_monitoring(kind: object, name: object) -> bool:
    return kind in _MONITORING_KINDS and str(name).partition("-")[0] == "trainstack"


def holds_nothing(value: str) -> bool:
    """Whether a value is empty, a switch, or only says where the real one is, as `$(TOKEN)` does."""
    return bool(re.fullmatch(rf"|[Tt]rue|[Ff]alse|null|\*\*\*|{_REFERENCE}", value))


def referred_to(value: str) -> set[str]:
    """The names that a value refers to: HOST in `$(HOST):80`, `${HOST:-a}` or `$HOST`."""
    return {each.lstrip("$({") for each in re.findall(r"\$[({]\w++(?=[)}: ])|\$[A-Z_]+", value)}


def is_harmless_flag(flag: str) -> bool:
    """Whether it is a launcher's flag, one of our own programs', or a usual one of training programs."""
    return flag in _SHORT_FLAGS or flag.lstrip("-").replace("_", "-") in _FLAGS or runs_a_script(flag)


def runs_a_script(flag: str) -> bool:
    """As in `bash -ec SCRIPT`."""
    return bool(re.fullmatch(r"-[eilux]{0,4}c", flag))


def is_plain_argument(value: str) -> bool:
    """Whether an unknown flag's value is a small number, a path or an address.

    >>> [is_plain_argument(each) for each in ("3e-4", "/data/a", "train.py", "swordfish", "20481123")]
    [True, True, True, False, False]
    """
    return value in VARIABLES or bool(re.fullmatch(_PLAIN, value))
