#!/bin/bash
# Stands in for `flux` in one pod. It records each call, and runs what a broker or a job would run.
# The files beside it say how to behave: up (nodes that joined), down, modules, eventlog, worker, unreachable.
here=$(dirname "$(readlink -f "$0")")
{
  printf '%s\0' "$@"
  printf '\1'
} >>"$here/calls"

case $1 in
version) echo "libflux-core: 0.0.0" ;;
submit) echo "usage: flux submit" ;;
python) exec "$here/python" "${@:2}" ;;
module) cat "$here/modules" ;;
job)
  case $2 in
  raise) echo "${*: -1}" >>"$here/eventlog" ;;
  eventlog) cat "$here/eventlog" ;;
  esac
  ;;
ping) [[ ! -e $here/unreachable ]] ;;
resource) cat "$here/$4" ;;
broker)
  env -0 >"$here/broker-environment"
  [[ ! -e $here/worker ]] || exec sleep 60
  exec "${@: -3}"
  ;;
run)
  processes=${3#*=} pmi=()
  [[ ! -e $here/libpmi.so ]] || pmi=("LD_LIBRARY_PATH=$here" "FLUX_PMI_LIBRARY_PATH=$here/libpmi.so")
  for ((id = 0; id < processes; id++)); do
    env -i FLUX_JOB_ID=f1 FLUX_TASK_RANK=$id FLUX_TASK_LOCAL_ID=$id FLUX_JOB_SIZE=$((${2#-N} * processes)) \
      "${pmi[@]}" "$(command -v setsid)" --wait "${@: -3}" || exit
  done
  ;;
*) exit 64 ;;
esac
