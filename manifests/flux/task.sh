#!/bin/bash
# Usage: task.sh STATE [COMMAND...]
# Flux runs this for each process. It runs the job's command, or that one, in its own pod's environment.
set -eo pipefail
STATE=$1
PATH=/usr/bin:/bin # Until the pod's own is back.
# shellcheck source=/dev/null
. "${0%/*}/common.sh"
# shellcheck source=/dev/null
. "$STATE/plan"
mapfile -d '' pod_environment <"$STATE/environment"
mapfile -d '' job_command <"$STATE/command"
(($# == 1)) || job_command=("${@:2}")

# pod_value NAME: prints a variable of the pod.
pod_value() {
  local entry
  for entry in "${pod_environment[@]}"; do
    [[ $entry != "$1="* ]] || printf '%s' "${entry#*=}"
  done
}

# own_share ITEM...: prints this task's equal share of the items, joined by commas.
own_share() {
  local size=$(($# / PROCS)) IFS=,
  echo "${*:FLUX_TASK_LOCAL_ID*size+1:size}"
}

own_gpus() {
  local id ids
  IFS=, read -ra ids < <(pod_value CUDA_VISIBLE_DEVICES) || true # No newline ends the value.
  for ((id = ${#ids[@]}; id < GPUS; id++)); do ids+=("$id"); done
  own_share "${ids[@]:0:GPUS}"
}

# An MPI program loads Flux's PMI library. Gathers the libraries which that needs, and this image lacks.
gather_for_pmi() {
  local file
  for file in $(LD_LIBRARY_PATH=$STATE/lib ldd "$FLUX_PMI_LIBRARY_PATH" 2>/dev/null); do
    [[ $file == "$STATE"/lib/* ]] || continue
    mkdir -p "$STATE/for-pmi"
    ln -s "$file" "$STATE/for-pmi" 2>/dev/null || true # Another task was first.
  done
}

add_task_variables() {
  local port libraries
  port=$(pod_value MASTER_PORT)
  libraries=$(pod_value LD_LIBRARY_PATH)
  [[ ! -d $STATE/for-pmi ]] || libraries+=${libraries:+:}$STATE/for-pmi
  pod_environment+=(
    "RANK=$FLUX_TASK_RANK"
    "LOCAL_RANK=$FLUX_TASK_LOCAL_ID"
    "WORLD_SIZE=$FLUX_JOB_SIZE"
    "LOCAL_WORLD_SIZE=$PROCS"
    "MASTER_ADDR=$LEAD$DOMAIN"
    "MASTER_PORT=${port:-29500}"
    "PATH=$(pod_value PATH):$STATE/bin"
  )
  if [[ -n ${LD_LIBRARY_PATH:-} ]]; then # Flux put its PMI library there.
    pod_environment+=("LD_LIBRARY_PATH=$LD_LIBRARY_PATH${libraries:+:$libraries}")
  fi
  [[ $GPU_BINDING == none ]] || pod_environment+=("CUDA_VISIBLE_DEVICES=$(own_gpus)")
}

# Prints the variables with the vendor's NCCL settings, or nothing if its script fails.
# Run in a subshell, that script can change nothing else.
with_fabric_settings() {
  set +o pipefail # It is not written for that.
  local own_gpus
  own_gpus=$(declare -p CUDA_VISIBLE_DEVICES 2>/dev/null) # Google's script would give each task every GPU.
  # shellcheck source=/dev/null
  . "$TRAINSTACK_FABRIC_SCRIPT" >&2 && export -p && echo "$own_gpus"
}

# Values stay off command lines, which audit logs record, unless bash can't export the name (my.setting).
run_command() (
  [[ -z ${stderr:-} ]] || exec 2>&"$stderr" {stderr}>&-
  set -- "${job_command[@]}"
  [[ $CPU_BINDING == none ]] || set -- taskset -c "$(own_share "${CPU_IDS[@]}")" "$@"
  exportable=()
  for entry in "${pod_environment[@]}"; do
    if [[ $entry =~ ^[A-Za-z_][A-Za-z0-9_]*= && ! $entry =~ ^(E?UID|PPID|GROUPS|RANDOM|SECONDS|(SHELL|BASH)OPTS)= ]]; then
      exportable+=("$entry")
    else
      set -- env -- "$entry" "$@"
    fi
  done
  unset job_command pod_environment CPU_IDS RUN_OPTIONS # A name can't be exported while it is an array.
  export "${exportable[@]?}"
  if [[ -r ${TRAINSTACK_FABRIC_SCRIPT:-} ]]; then
    fabric_settings=$(with_fabric_settings)
    [[ -n $fabric_settings ]] || refuse "$TRAINSTACK_FABRIC_SCRIPT failed, so NCCL would lack its settings for the fabric"
    eval "$fabric_settings"
  elif [[ -n ${TRAINSTACK_FABRIC_SCRIPT:-} ]]; then
    warn "this node has no $TRAINSTACK_FABRIC_SCRIPT, so NCCL may not use the fabric"
  fi
  exec -- "$@"
)

# Signals go to the whole process group. They are meant for the command, so this shell outlives them.
trap : TERM HUP INT QUIT USR1 USR2 ALRM
[[ -z ${FLUX_PMI_LIBRARY_PATH:-} ]] || gather_for_pmi
[[ $RUN_ONCE == true ]] || add_task_variables
echo "$FLUX_JOB_ID $FLUX_TASK_RANK" >"$STATE/tasks/$$"
: >"$STATE/started"
code=0
if [[ $RUN_ONCE == true ]]; then
  # srun says how a task ended, so bash must not.
  run_command {stderr}>&2 2>/dev/null || code=$?
  (($# == 1)) || printf '\036task exited %d\n' "$code" >&2
else
  run_command || code=$?
  ((code == 0)) || report_failure "$FLUX_JOB_ID" "$FLUX_TASK_RANK" "$code"
fi
rm "$STATE/tasks/$$"
exit "$code"
