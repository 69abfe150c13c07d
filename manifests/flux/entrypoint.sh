#!/bin/bash
# Usage: entrypoint.sh [COMMAND [ARGUMENT...]]
# Joins the pods of a Job into one Flux instance and runs COMMAND on all of them.
# Without a command the instance stays up, and attach.sh is the way in.
# Every pod runs the same steps. Flux starts lead.sh on pod 0 alone, and task.sh for each process.
set -eo pipefail
trap 'exit 143' TERM INT # Process 1 would ignore them.

ROOT=${TRAINSTACK_FLUX_ROOT:-} # Tests move every absolute path below this one.
STATE=$ROOT/mnt/flux/run
SCRIPTS=$(cd "$(dirname "$0")" && pwd)
URI=local://$STATE/broker/local
PORT=8050
# A here-string may need a file, and the image's /tmp may be read-only.
export TMPDIR=$ROOT/mnt/flux
for part in common settings locate supervise; do
  # shellcheck source=/dev/null
  . "$SCRIPTS/$part.sh"
done

# The command never passes through Flux, which would rewrite its template tags and give every
# task the lead pod's variables. task.sh reads it back from here.
save_job() {
  rm -rf "$STATE"
  mkdir -p "$STATE"/{bin,broker,config,tasks}
  chmod 700 "$STATE" "$STATE/broker"
  cat "/proc/$$/environ" >"$STATE/environment" # As the pod started, without this script's changes.
  if (($#)); then printf '%s\0' "$@" >"$STATE/command"; fi
}

save_plan() {
  declare -p NODES PROCS GPUS CPU_IDS LEAD DOMAIN PORT DEVICE GPU_BINDING CPU_BINDING \
    QUEUE_POLICY RUN_OPTIONS RUN_ONCE START_TIMEOUT >"$STATE/plan"
}

# Flux refuses a certificate that others can read, and a mounted Secret must be readable by any user.
write_certificate() {
  local secret=$ROOT/curve
  if [[ -s $secret/curve.cert ]]; then
    cat "$secret/curve.cert"
  elif [[ -s $secret/seed ]]; then
    flux python "$SCRIPTS/curve.py" "$secret/seed" "$LEAD"
  else
    refuse "the Secret mounted at $secret needs a key 'seed' or 'curve.cert' that isn't empty"
  fi >"$STATE/curve.cert"
  chmod 600 "$STATE/curve.cert"
}

# The resources are declared and not verified: hwloc sees the machine, not the pod's share of it.
broker_config() {
  local everywhere=0.0.0.0
  [[ $IPV6 == false ]] || everywhere='[::]'
  printf '%s\n' \
    '[bootstrap]' \
    "curve_cert = \"$STATE/curve.cert\"" \
    "enable_ipv6 = $IPV6" \
    "default_port = $PORT" \
    "default_bind = \"tcp://${DEVICE:-$everywhere}:%p\"" \
    "default_connect = \"tcp://%h$DOMAIN:%p\"" \
    "hosts = [{host = \"$HOSTS\"}]" \
    '[sched-fluxion-qmanager]' \
    "queue-policy = \"$QUEUE_POLICY\"" \
    '[exec]' \
    "kill-timeout = \"$((KILL_TIMEOUT > 0 ? KILL_TIMEOUT : 1))s\"" \
    '[resource]' \
    'noverify = true' \
    '[[resource.config]]' \
    "hosts = \"$HOSTS\"" \
    "cores = \"$(ids "$CORES")\""
  ((GPUS == 0)) || echo "gpus = \"$(ids "$GPUS")\""
}

ids() { if (($1 == 1)); then echo 0; else echo "0-$(($1 - 1))"; fi; }

read_settings
save_job "$@"
write_flux_command "$ROOT/mnt/flux/view" "$STATE/bin/flux"
PATH=$STATE/bin:$PATH
save_plan
write_certificate
broker_config >"$STATE/config/broker.toml"
say "$HOST: $NODES node(s), each with $PROCS process(es) and $GPUS GPU(s)"
# A quorum of one lets lead.sh start at once, so that it can name the pods that never come.
supervise flux broker "--config-path=$STATE/config" "-Srundir=$STATE/broker" \
  "-Slocal-uri=$URI" -Slog-stderr-mode=local -Sbroker.quorum=1 \
  "$BASH" "$SCRIPTS/lead.sh" "$STATE"
