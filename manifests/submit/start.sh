#!/bin/bash
# Usage: start.sh FOLDER COMMAND [ARGUMENT...]
# Unpacks the job's snapshot, and runs the command in FOLDER. Without arguments, it only unpacks.
#
# FOLDER is the pod's own copy, or lies on a volume that all pods share. There, the first pod to come
# copies the code in, and the last to leave takes it out again. What the job wrote stays.
main() {
  unpack
  (($#)) || exit 0
  if [[ $1 != "$trainstack_code" ]] && enter "$1"; then
    trap 'leave "$trainstack_folder"' EXIT
    cd "$1" || exit 2
    (exec -- "${@:2}" 9>&-)
    exit
  fi
  [[ $1 == "$trainstack_code" ]] || say "warning: the job runs in $trainstack_code instead, so what it writes there goes with its pods"
  exec 8>&- 9>&-
  cd "$trainstack_code" || exit 2
  exec -- "${@:2}"
}

# No variable here may have a name that the job could use.
trainstack_folder=$1
trainstack_code=${TRAINSTACK_TEST_ROOT:-}/trainstack/code
say() { printf 'trainstack: %s\n' "$*" >&2; }

unpack() {
  mkdir -p "$trainstack_code" && cat "${0%/*}"/part-* | tar -xzo -C "$trainstack_code" && return
  say "error: can't unpack the job's folder. Its image needs cat, tar and gzip: name another with --image"
  exit 2
}

# Descriptor 8 lets one pod at a time come or leave. Each pod that uses the folder shares a lock on 9.
enter() {
  local runs=${1%/*}
  (umask 0 && mkdir -p "$runs" && : >>"$runs/.lock") && shares_locks "$runs" &&
    exec 8>>"$runs/.lock" && flock -w 600 8 &&
    mkdir -p "$1" && exec 9<>"$1/.trainstack-lock" &&
    if flock -n 9; then copy_code "$1"; fi &&
    flock -s 9 && exec 8>&-
}

leave() {
  trap '' TERM
  exec 8>>"${1%/*}/.lock" && flock -w 20 8 && flock -n 9 || return 0
  exec 9>&-
  cd / && remove_code "$1"
  rm -f "$1/.trainstack-lock"
  find "$1" -depth -name __pycache__ -exec rm -rf {} +
  find "$1" -depth -type d -empty -delete
}

# With these, a lock holds only on one node.
shares_locks() {
  [[ ! $(findmnt -no FSTYPE,OPTIONS -T "$1") =~ ^fuse|,(nolock|localflock|local_lock=(all|flock)) ]] && return
  say "the volume of $1 has no locks that all nodes share"
  return 1
}

# Every attempt gets the code as it was sent. A file that an earlier one changed stays as FILE.~1~.
copy_code() {
  remove_code "$1"
  cp -RP --preserve=timestamps --backup=numbered "$trainstack_code/." "$1"
}

# Removes each file that is still as it was sent.
remove_code() (
  cd "$trainstack_code" || exit
  find . ! -type d -print0 | while IFS= read -rd '' file; do
    if [[ -L $file ]]; then
      [[ $(readlink "$1/$file") != "$(readlink "$file")" ]] || printf '%s\0' "$1/$file"
    elif [[ ! $1/$file -nt $file && ! $1/$file -ot $file ]]; then
      printf '%s\0' "$1/$file"
    fi
  done | xargs -0 rm -f
)

main "$@"
