# shellcheck shell=bash disable=SC2034  # The capitalized variables are this file's result.
# Reads the pod's environment and devices into a plan, and refuses what can't work.
# `trainstack render` sets the FLUX_ counts. Under Trainer's torch policy the PET_ ones stand in.

# number VARIABLE MINIMUM DEFAULT: prints the variable's value, which must be a whole number.
number() {
  local value=${!1:-$3}
  if [[ ! $value =~ ^[0-9]{1,9}$ ]] || ((10#$value < $2)); then
    refuse "$1 is '$value', but must be a whole number of at least $2"
  fi
  echo $((10#$value))
}

# choice VARIABLE DEFAULT OTHER...: prints the variable's value, which must be one of those.
choice() {
  local name=$1 value=${!1:-$2} allowed
  shift
  for allowed; do
    if [[ $value == "$allowed" ]]; then
      echo "$value"
      return
    fi
  done
  refuse "$name is '$value', but must be one of: $*"
}

# An indexed Job names its pods PREFIX-INDEX, and pod 0 leads.
read_hosts() {
  local name=FLUX_NUM_NODES
  [[ -n ${FLUX_NUM_NODES:-} ]] || name=PET_NNODES
  NODES=$(number "$name" 1 1)
  HOST=$(uname -n)
  local lead=${FLUX_LEAD_ADDRESS:-${PET_MASTER_ADDR:-${HOST%-*}-0}}
  LEAD=${lead%%.*}
  DOMAIN=${lead#"$LEAD"}
  if [[ ! $lead =~ ^[a-z0-9.-]+$ || ! $HOST =~ ^"${LEAD%-0}"-(0|[1-9][0-9]*)$ ]]; then
    refuse "this pod is called '$HOST', which is not a peer of '$lead';" \
      "Flux needs the hostnames that JobSet gives, so no hostNetwork or setHostnameAsFQDN"
  fi
  INDEX=${HOST##*-}
  if ((INDEX >= NODES)); then
    refuse "this is pod $INDEX of a job with $NODES node(s); set spec.trainer.numNodes in the TrainJob"
  fi
  HOSTS="${LEAD%-0}-[0-$((NODES - 1))]"
}

# The kubelet writes the pod's address and full name to /etc/hosts, whatever the cluster's domain is.
read_own_address() {
  local address name
  IPV6=false
  [[ -r $ROOT/etc/hosts ]] || return 0
  while read -r address name _; do
    if [[ $name == "$HOST$DOMAIN".* ]]; then
      DOMAIN=${name#"$HOST"}
      [[ $address != *:* ]] || IPV6=true
      return
    fi
  done <"$ROOT/etc/hosts"
}

read_network() {
  read_own_address
  DEVICE=${FLUX_NETWORK_DEVICE:-}
  [[ -n $DEVICE ]] || return 0
  local name devices=()
  while read -r name _; do
    [[ $name != *:* ]] || devices+=("${name%%:*}")
  done <"$ROOT/proc/net/dev"
  DEVICE=$(choice FLUX_NETWORK_DEVICE "${devices[@]}")
}

# Kubernetes can't tell a container its GPU limit, so count what the device plugin handed over.
count_visible_gpus() {
  local list found=()
  for list in "${CUDA_VISIBLE_DEVICES:-}" "${NVIDIA_VISIBLE_DEVICES:-}"; do
    if [[ $list =~ ^([0-9]|GPU-|MIG-) ]]; then
      IFS=, read -ra found <<<"$list"
      echo "${#found[@]}"
      return
    fi
  done
  mapfile -t found < <(timeout 60 nvidia-smi -L 2>/dev/null | grep '^GPU ')
  ((${#found[@]})) || mapfile -t found < <(compgen -G "$ROOT/dev/nvidia[0-9]*")
  if ((${#found[@]} == 0)) && [[ -e $ROOT/dev/kfd ]]; then
    mapfile -t found < <(compgen -G "$ROOT/dev/dri/renderD*")
  fi
  echo "${#found[@]}"
}

read_gpus() {
  local visible
  visible=$(count_visible_gpus)
  GPUS=$(number FLUX_GPUS_PER_NODE 0 "$visible")
  if ((0 < visible && visible < GPUS)); then
    warn "FLUX_GPUS_PER_NODE is $GPUS, but this pod sees $visible GPU(s); using $visible"
    GPUS=$visible
  fi
}

read_processes() {
  local name=FLUX_PROCS_PER_NODE
  [[ -n ${FLUX_PROCS_PER_NODE:-} ]] || name=PET_NPROC_PER_NODE
  if [[ ${!name:-} != auto ]]; then
    PROCS=$(number "$name" 1 $((GPUS > 0 ? GPUS : 1)))
  elif ((GPUS > 0)); then
    PROCS=$GPUS
  else
    refuse "the job asks for one process per GPU, but this pod sees no GPU;" \
      "set numProcPerNode, or FLUX_GPUS_PER_NODE in env"
  fi
}

# Prints the CPUs that the pod may run on, one a line, with the threads of a core next to each other.
allowed_cpus() {
  local ranges range cpu siblings file
  ranges=$(sed -n 's/^Cpus_allowed_list:\s*//p' "$ROOT/proc/self/status")
  for range in ${ranges//,/ }; do
    for ((cpu = ${range%-*}; cpu <= ${range#*-}; cpu++)); do
      siblings=$cpu
      file=$ROOT/sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list
      [[ ! -r $file ]] || read -r siblings <"$file"
      echo "${siblings%%[,-]*} $cpu"
    done
  done | sort -k1,1n -k2,2n | cut -d' ' -f2
}

# Flux gets a core for each CPU that the pod may use, and at least one for each process.
read_cpus() {
  local quota=max period usable
  mapfile -t CPU_IDS < <(allowed_cpus)
  usable=${#CPU_IDS[@]}
  [[ ! -r $ROOT/sys/fs/cgroup/cpu.max ]] || read -r quota period <"$ROOT/sys/fs/cgroup/cpu.max"
  if [[ $quota != max ]] && ((quota < usable * period)); then
    usable=$(((quota + period - 1) / period))
  fi
  CORES=$(number FLUX_CPUS_PER_NODE 0 "$usable")
  ((CORES >= PROCS)) || CORES=$PROCS
}

# check_shares VARIABLE COUNT WHAT: every process must get the same share.
check_shares() {
  if (($2 == 0 || $2 % PROCS != 0)); then
    refuse "$1 is per-task, but $2 $3 don't divide among $PROCS processes; change numProcPerNode"
  fi
}

read_bindings() {
  GPU_BINDING=$(choice FLUX_GPU_BINDING none per-task)
  CPU_BINDING=$(choice FLUX_CPU_BINDING none per-task)
  [[ $GPU_BINDING == none ]] || check_shares FLUX_GPU_BINDING "$GPUS" GPUs
  if [[ $CPU_BINDING == per-task ]]; then
    check_shares FLUX_CPU_BINDING "${#CPU_IDS[@]}" CPUs
    command -v taskset >/dev/null || refuse "FLUX_CPU_BINDING needs taskset (util-linux) in the job's image"
  fi
}

read_flux_options() {
  QUEUE_POLICY=$(choice FLUX_QUEUE_POLICY fcfs easy hybrid conservative)
  RUN_ONCE=$(choice FLUX_RUN_ONCE false true)
  read -rd '' -a RUN_OPTIONS <<<"${FLUX_RUN_OPTIONS:-}" || true # Fails at the end of its input.
  if [[ ${RUN_OPTIONS[0]:--} != -* ]]; then
    refuse "FLUX_RUN_OPTIONS must hold options of 'flux run', such as '-o pmi=pmix', not '${RUN_OPTIONS[0]}'"
  fi
  if [[ -n ${FLUX_VIEW_IMAGE:-} && $FLUX_VIEW_IMAGE != "${FLUX_INSTALLED_VIEW:-$FLUX_VIEW_IMAGE}" ]]; then
    warn "FLUX_VIEW_IMAGE has no effect: this pod was made with $FLUX_INSTALLED_VIEW;" \
      "set the runtime's viewImage in the bundle"
  fi
}

read_settings() {
  read_hosts
  read_network
  read_gpus
  read_processes
  read_cpus
  read_bindings
  read_flux_options
  START_TIMEOUT=$(number FLUX_START_TIMEOUT 1 1200)
  STALL_TIMEOUT=$(number FLUX_STALL_TIMEOUT 1 120)
  # After a signal, the kubelet keeps the deadline: the pod's grace period. After a failure nobody else does.
  STOP_TIMEOUT=$(number FLUX_STOP_TIMEOUT 0 999999999)
  KILL_TIMEOUT=$(number FLUX_STOP_TIMEOUT 0 20)
}
