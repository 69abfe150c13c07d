#!/bin/bash
# Usage: lead.sh STATE
# Flux runs this on pod 0. It waits for the other pods and runs the job; the instance ends with it.
set -eo pipefail
STATE=$1
SCRIPTS=$(dirname "$0")
# shellcheck source=/dev/null
. "$SCRIPTS/common.sh"
# shellcheck source=/dev/null
. "$STATE/plan"

# The workers dial the lead's DNS name, so a broker that listens on another device is out of reach.
check_device() {
  [[ -n $DEVICE ]] && ((NODES > 1)) || return 0
  local answer
  answer=$(dial_lead 10 2>&1) || true
  if [[ $answer == *refused* ]]; then
    refuse "FLUX_NETWORK_DEVICE is $DEVICE, but $LEAD$DOMAIN is the address of another device;" \
      "unset it (it carries only Flux's own messages, not those of MPI or NCCL)"
  fi
}

check_queue_policy() {
  if [[ $QUEUE_POLICY != fcfs && $(flux module list) != *sched-fluxion-qmanager* ]]; then
    warn "FLUX_QUEUE_POLICY=$QUEUE_POLICY has no effect: this Flux has no Fluxion scheduler"
  fi
}

# `flux resource list` can fail while brokers are joining.
nodes_that_are() { flux resource list -s "$1" -no "$2" 2>/dev/null; }

await_workers() {
  local next_report=30
  until [[ $(nodes_that_are up '{nnodes}') == "$NODES" ]]; do
    if ((SECONDS >= START_TIMEOUT)); then
      say "error: $(nodes_that_are down '{nodelist}') didn't join within $START_TIMEOUT s (FLUX_START_TIMEOUT)"
      exit 1
    elif ((SECONDS >= next_report)); then
      say "waiting for $(nodes_that_are down '{nodelist}')"
      next_report=$((SECONDS + 60))
    fi
    sleep 1
  done
}

# Stays up until `flux shutdown`, which ends the TrainJob as a success. The broker would exit 1.
stay_up() {
  trap ': >"$STATE/shut-down"; kill $! 2>/dev/null; exit 0' HUP TERM
  sleep infinity &
  touch "$STATE/started"
  say "the cluster is ready; enter it with: kubectl exec -it POD -- bash $SCRIPTS/attach.sh"
  wait
}

# Tasks can fail for want of a peer before Flux misses its pod. Only Kubernetes knows why the pod went.
lost_a_worker() {
  local lost
  sleep 1 # Flux marks the pod as down just after it ends the job.
  lost=$(nodes_that_are down '{nodelist}') && [[ -n $lost ]] && say "error: lost $lost"
}

# Flux binds nothing (task.sh does, on request), and lets a task finish early.
# The job's exit code is that of the first task to report a failure.
run_job() {
  local code=0 events
  flux run "-N$NODES" "--tasks-per-node=$PROCS" '--env=-*' \
    -o cpu-affinity=off -o gpu-affinity=off -o exit-timeout=none \
    "${RUN_OPTIONS[@]}" "$BASH" "$SCRIPTS/task.sh" "$STATE" || code=$?
  events=$(flux job eventlog "$(flux job last)") || true
  if ((code != 0)) && lost_a_worker; then
    code=$STOPPED
  elif [[ $events =~ rank\ [0-9]+\ exited\ with\ code\ ([0-9]+) ]]; then
    say "error: ${BASH_REMATCH[0]}"
    code=${BASH_REMATCH[1]}
  fi
  exit "$code"
}

# The command starts Flux's jobs itself, as a Slurm script's srun does.
run_once() {
  local code=0
  env -i "FLUX_URI=$FLUX_URI" setsid -w "$BASH" "$SCRIPTS/task.sh" "$STATE" </dev/null || code=$?
  if lost_a_worker; then code=$STOPPED; fi
  exit "$code"
}

check_device
check_queue_policy
await_workers
if [[ ! -e $STATE/command ]]; then stay_up; elif [[ $RUN_ONCE == true ]]; then run_once; else run_job; fi
