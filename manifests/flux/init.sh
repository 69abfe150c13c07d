#!/bin/bash
# The init container: copies Flux from a flux-view image into volumes that the job's container mounts.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/common.sh"

root=${TRAINSTACK_FLUX_ROOT:-} # Tests move every absolute path below this one.
install=$root/mnt/flux

# Keeps links, which point into /opt/software, and overwrites what an interrupted run left.
copy() {
  mkdir -p "$2"
  cp -RP --remove-destination "$1/." "$2"
}

# Prints the libraries that the view takes from this image's OS, except glibc's.
system_libraries() {
  find "$root"/opt/{view/,software} -type f \( -name '*.so*' -o -perm -100 \) -exec ldd {} + 2>/dev/null |
    sed -En "\,=> $root/opt/|/lib(c|m|dl|rt|pthread|util|resolv)\.so,d; s,.* => (/\S+) .*,\1,p" | sort -u
}

if [[ -e $install/installed ]]; then
  say "Flux is already installed"
elif [[ -x $root/opt/view/bin/flux ]]; then
  copy "$root/opt/view" "$install/view"
  if [[ -d $root/opt/software ]]; then
    copy "$root/opt/software" "$root/mnt/flux-software"
  fi
  mkdir -p "$install/lib"
  for file in $(system_libraries); do cp -f "$file" "$install/lib"; done
  echo "$HOSTTYPE $(getconf GNU_LIBC_VERSION)" >"$install/installed"
  say "installed Flux"
else
  warn "this image has no /opt/view/bin/flux, so the job's image must bring its own Flux"
fi
