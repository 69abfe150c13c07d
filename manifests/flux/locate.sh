# shellcheck shell=bash
# Chooses a Flux, and wraps it in a `flux` command that carries the environment it needs.
# The job's processes never see that environment, so their Python and libraries stay their own.

# Other programs are called `flux` too.
is_flux_framework() { [[ $(timeout 60 "$1" version 2>/dev/null) == *libflux-core* ]]; }

# Prints the variables that the parts of a Spack view need to find each other.
view_environment() {
  local view=$1 packages=("$1"/lib/python3*/site-packages)
  printf 'export PYTHONPATH=%q\n' "${packages[0]}"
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
  [[ ${RUN_OPTIONS[*]} == *pmi=*pmix* ]] || return 0
  local plugin
  for plugin in "$1"/{lib*,lib/*}/flux/shell/plugins/pmix.so; do
    if [[ -e $plugin ]]; then
      printf 'plugin.load([[%s]])\n' "$plugin" >"$STATE/pmix.lua"
      RUN_OPTIONS=(-o "userrc=$STATE/pmix.lua" "${RUN_OPTIONS[@]}")
      return
    fi
  done
  warn "FLUX_RUN_OPTIONS asks for PMIx, but the Flux in $1 has no flux-pmix plugin"
}

# write_flux_command VIEW FILE: the image's own Flux comes before the view's, as it fits the image.
write_flux_command() {
  local view=$1 program
  program=$(command -v flux) || true
  if [[ -e $view/bin/flux || -L $view/bin/flux ]] && ! is_flux_framework "$program"; then
    program=$view/bin/flux
    "$program" version >/dev/null ||
      refuse "the installed Flux doesn't run in this image;" \
        "the view image must have the same OS, release and CPU architecture"
  fi
  [[ -n $program ]] || refuse "found no Flux, in this image or in $view; see the flux-installer container's log"
  say "using $program"
  load_pmix "${program%/bin/flux}"
  {
    printf '#!%s\nunset PYTHONHOME\n' "$BASH"
    [[ $program != "$view/bin/flux" ]] || view_environment "$view"
    printf 'exec %q "$@"\n' "$program"
  } >"$2"
  chmod +x "$2"
}
