#!/bin/bash
# Usage: task.sh STATE
# Flux runs this for each process. It becomes the job's command, in its own pod's environment.
set -eo pipefail
STATE=$1
PATH=/usr/bin:/bin # Until the pod's own is back.
# shellcheck source=/dev/null
. "$STATE/plan"
mapfile -d '' pod_environment <"$STATE/environment"
mapfile -d '' job_command <"$STATE/command"
: >"$STATE/tasks/$$"
: >"$STATE/started"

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

port=$(pod_value MASTER_PORT)
libraries=$(pod_value LD_LIBRARY_PATH)
task_environment=(
  "RANK=$FLUX_TASK_RANK"
  "LOCAL_RANK=$FLUX_TASK_LOCAL_ID"
  "WORLD_SIZE=$FLUX_JOB_SIZE"
  "LOCAL_WORLD_SIZE=$PROCS"
  "MASTER_ADDR=$LEAD$DOMAIN"
  "MASTER_PORT=${port:-29500}"
  "PATH=$(pod_value PATH):$STATE/bin"
)
if [[ -n ${LD_LIBRARY_PATH:-} ]]; then # Flux put its PMI library there.
  task_environment+=("LD_LIBRARY_PATH=$LD_LIBRARY_PATH${libraries:+:$libraries}")
fi
[[ $GPU_BINDING == none ]] || task_environment+=("CUDA_VISIBLE_DEVICES=$(own_gpus)")
[[ $CPU_BINDING == none ]] || job_command=(taskset -c "$(own_share "${CPU_IDS[@]}")" "${job_command[@]}")

# Values stay off command lines, which audit logs record, unless bash can't export the name (my.setting).
exportable=()
for entry in "${pod_environment[@]}" "${task_environment[@]}"; do
  if [[ $entry =~ ^[A-Za-z_][A-Za-z0-9_]*= && ! $entry =~ ^(E?UID|PPID|GROUPS|RANDOM|SECONDS|SHELLOPTS|BASHOPTS)= ]]; then
    exportable+=("$entry")
  else
    job_command=(env -- "$entry" "${job_command[@]}")
  fi
done
set -- "${job_command[@]}"
unset job_command pod_environment task_environment CPU_IDS RUN_OPTIONS # A name can't be exported while it is an array.
export "${exportable[@]?}"
exec -- "$@"
