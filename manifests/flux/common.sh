# shellcheck shell=bash
# Messages, shared by the other scripts.

say() { printf 'flux-launch: %s\n' "$*" >&2; }
warn() { say "warning: $*"; }

# Ends the pod because of a setting or an image that can't work.
refuse() {
  say "error: $*"
  exit 2
}
