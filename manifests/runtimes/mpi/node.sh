#!/usr/bin/env bash
# node.sh SSHD [ARG...]: a node's main process. It keeps the container's variables for session.sh, and becomes sshd.
[[ ! -e /etc/trainstack-job ]] || bash /etc/trainstack-job/start.sh || exit # The folder of `submit`.
(umask 077 && env -0 >/run/trainstack/environment)
exec "$@" -o "ForceCommand=${0%/*}/session.sh"
