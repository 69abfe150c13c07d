# shellcheck shell=bash
# What the other scripts share.

say() { printf 'flux-launch: %s\n' "$*" >&2; }
warn() { say "warning: $*"; }

# Ends the pod because of a setting or an image that can't work.
refuse() {
  say "error: $*"
  exit 2
}

# report_failure JOB RANK CODE: records a failed task for lead.sh, and ends the other tasks.
# Flux's own exit-on-error sees only the first task to exit, and can lose its code and its last output.
report_failure() {
  local flux=$STATE/bin/flux severity=0
  [[ $("$flux" job eventlog "$1") != *severity=0* ]] || return 0 # The job is already ending.
  [[ ! -e $STATE/stopping ]] || severity=1                       # The others may be saving their work.
  "$flux" job raise --type=task-failed "--severity=$severity" "$1" "rank $2 exited with code $3" || true
}
