# shellcheck shell=bash
# Chooses a Flux, and wraps it in a `flux` command that carries the environment it needs.
# The job's processes never see that environment, so their Python and libraries stay their own.

# Other programs are called `flux` too.
is_flux_framework() { [[ $(timeout 60 "$1" version 2>/dev/null) == *libflux-core* ]]; }

# Prints the variables that the parts of a Spack view need to find each other.
view_environment() {
  local view=$1 packages=("$1"/lib/python3*/site-packages) file
  printf 'export PYTHONPATH=%q\n' "${packages[0]}"
  mkdir "$STATE/lib" # The libraries that this image lacks.
  for file in "$view"/../lib/*; do
    [[ ! -e $file || $(LD_PRELOAD=${file##*/} "$BASH" -c : 2>&1) != *'cannot open'* ]] || ln -s "$file" "$STATE/lib"
  done
  echo "export LD_LIBRARY_PATH=\${LD_LIBRARY_PATH:+\$LD_LIBRARY_PATH:}${STATE@Q}/lib"
  if [[ $QUEUE_POLICY != fcfs ]]; then # Loads the Fluxion scheduler.
    printf 'export FLUX_MODULE_PATH_PREPEND=%q\n' "$view/lib/flux/modules:$view/lib64/flux/modules"
    if [[ -d $view/etc/flux/modprobe ]]; then
      printf 'export FLUX_MODPROBE_PATH_APPEND=%q\n' "$view/etc/flux/modprobe:$view/libexec/flux/modprobe"
    else
      printf 'export FLUX_RC_EXTRA=%q\n' "$view/etc/flux"
    fi
  fi
}

# load_pmix PREFIX: a view's Flux doesn't look for plugins of other packages, so name this one.
# Flux accepts `-o pmi=pmix` without it, and MPI then fails with no hint of the cause.
load_pmix() {
  local plugin
  for plugin in "$1"/{lib*,lib/*}/flux/shell/plugins/pmix.so; do
    [[ ! -e $plugin || -e $STATE/pmix.lua ]] || printf 'plugin.load([[%s]])\n' "$plugin" >"$STATE/pmix.lua"
  done
  [[ ${RUN_OPTIONS[*]} == *pmi=*pmix* ]] || return 0
  if [[ -e $STATE/pmix.lua ]]; then
    RUN_OPTIONS=(-o "userrc=$STATE/pmix.lua" "${RUN_OPTIONS[@]}")
  else
    warn "FLUX_RUN_OPTIONS asks for PMIx, but the Flux in $1 has no flux-pmix plugin"
  fi
}

# unfit CAUSE [VIEW]
unfit() {
  refuse "Flux can't run in this image ($(sed -n 's/"//g; s/^PRETTY_NAME=//p' "$ROOT/etc/os-release" 2>&1)): $1." \
    "Use an image based on a newer OS with glibc, or a runtime whose viewImage fits${2:+: flux-view-$2}"
}

# An older glibc may start Flux, and fail it in mid-job.
check_platform() {
  local arch needed glibc tag=tag view
  read -r arch needed <"$1/../installed"
  [[ $OSTYPE != *musl* ]] || unfit "it has musl"
  glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || glibc=$needed
  [[ $HOSTTYPE != aarch64 ]] || tag=arm
  case ${glibc#*.} in
  2[89] | 30) view=rocky:$tag-8 ;;
  3[1-3]) view=ubuntu:$tag-focal ;;
  34) view=rocky:$tag-9 ;;
  [3-9]?) view=ubuntu:$tag-jammy ;;
  esac
  [[ $arch == "$HOSTTYPE" ]] || unfit "it is for $HOSTTYPE, and the view for $arch" "$view"
  [[ ! $glibc < $needed ]] || unfit "it has $glibc, and the view needs $needed" "$view"
}

# write_flux_command VIEW FILE: the image's own Flux comes before the view's, as it fits the image.
write_flux_command() {
  local view=$1 program error
  program=$(command -v flux) || true
  if [[ -e $view/bin/flux || -L $view/bin/flux ]] && ! is_flux_framework "$program"; then
    program=$view/bin/flux
    unset BASH_ENV "${!LD_@}" "${!PYTHON@}" # The job's are already saved.
    check_platform "$view"
  fi
  [[ -n $program ]] || refuse "found no Flux, in this image or in $view; see the flux-installer container's log"
  say "using $program"
  load_pmix "${program%/bin/flux}"
  {
    printf '#!%s -p\nunset PYTHONHOME\n' "$BASH" # -p skips BASH_ENV.
    echo "export HOME=\${HOME-/}" # For a user with no passwd entry.
    [[ $program != "$view/bin/flux" ]] || view_environment "$view"
    printf 'exec %q "$@"\n' "$program"
  } >"$2"
  chmod +x "$2"
  # This subcommand needs Flux's Python.
  error=$(timeout 60 "$2" submit --help 2>&1) || unfit "$program exits $? (${error##*$'\n'})"
}
