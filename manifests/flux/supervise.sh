# shellcheck shell=bash
# Watches the pod's broker. Left alone, a broker waits for a missing peer without end,
# can exit 0 on SIGTERM, and gives its tasks SIGHUP.

alive() { kill -0 "$BROKER" 2>/dev/null; }

# Runs a command so that a signal's trap doesn't have to wait for it.
interruptibly() {
  "$@" &
  wait $!
}

# await_broker SECONDS: fails if the broker still runs after that time.
await_broker() {
  local deadline=$((SECONDS + $1))
  while alive; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

stop_broker() {
  kill -TERM "$BROKER" 2>/dev/null || return 0
  await_broker 8 || kill -KILL "$BROKER" 2>/dev/null || true
}

# Each pod passes SIGTERM to its own tasks, so every task gets it once and has time to save its work.
terminate() {
  trap '' TERM INT
  say "stopping on a signal"
  local file grace=0
  : >"$STATE/stopping"
  for file in "$STATE"/tasks/*; do
    if kill -TERM -- "-${file##*/}" 2>/dev/null; then grace=$STOP_TIMEOUT; fi
  done
  if ! await_broker "$grace"; then
    # Flux doesn't miss a pod whose tasks have ended, and would leave the other pods' tasks running.
    if ((INDEX > 0)) && [[ -e $STATE/command ]]; then
      FLUX_URI=$URI timeout 5 flux cancel --all "--message=$HOST was stopped" 2>/dev/null || true
    fi
    stop_broker
  fi
  exit 143
}

give_up() {
  say "error: $*"
  stop_broker
  exit 1
}

# task.sh removes its file as it ends, unless SIGKILL took its whole process group.
check_tasks() {
  local file job rank
  for file in "$STATE"/tasks/*; do
    if ! kill -0 "${file##*/}" 2>/dev/null && read -r job rank 2>/dev/null <"$file"; then
      rm "$file"
      FLUX_URI=$URI interruptibly report_failure "$job" "$rank" 137 2>/dev/null || true
    fi
  done
}

pause() {
  interruptibly sleep 0.5
  check_tasks
}

# lead.sh keeps the deadline for the workers. This one covers a broker or a scheduler that is stuck.
watch_lead() {
  local deadline=$((SECONDS + START_TIMEOUT + STALL_TIMEOUT))
  while alive; do
    if [[ ! -e $STATE/started ]] && ((SECONDS > deadline)); then
      give_up "the job didn't start within $((START_TIMEOUT + STALL_TIMEOUT)) s"
    fi
    pause
  done
}

lead_answers() { FLUX_URI=$URI timeout 5 flux ping --count=1 0 &>/dev/null; }

watch_worker() {
  local deadline=$((SECONDS + START_TIMEOUT)) next_check=$((SECONDS + 2))
  local problem="couldn't join $LEAD$DOMAIN within $START_TIMEOUT s (FLUX_START_TIMEOUT)"
  while alive; do
    if ((SECONDS >= next_check)); then
      if interruptibly lead_answers; then
        deadline=$((SECONDS + STALL_TIMEOUT))
        problem="$LEAD hasn't answered for $STALL_TIMEOUT s (FLUX_STALL_TIMEOUT)"
      elif ((SECONDS >= deadline)) && alive; then
        give_up "$problem"
      fi
      next_check=$((SECONDS + 3))
    fi
    pause
  done
}

# supervise COMMAND...: runs the broker and returns its exit code, which on the lead is the job's.
supervise() {
  "$@" &
  BROKER=$!
  trap terminate TERM INT
  if ((INDEX == 0)); then watch_lead; else watch_worker; fi
  wait "$BROKER" || {
    local code=$?
    [[ -e $STATE/shut-down ]] || return "$code"
  }
}
