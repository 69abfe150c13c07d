#!/bin/bash
# Usage: kubectl exec -it POD -- bash /etc/flux-config/attach.sh [COMMAND [ARGUMENT...]]
# Opens a shell, or runs a command, in which `flux` talks to this pod's broker.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/common.sh"

state=${TRAINSTACK_FLUX_ROOT:-}/mnt/flux/run
[[ -S $state/broker/local ]] || refuse "no broker runs in this pod yet; see its log"
export PATH=$state/bin:$PATH FLUX_URI=local://$state/broker/local
exec "${@:-$BASH}"
