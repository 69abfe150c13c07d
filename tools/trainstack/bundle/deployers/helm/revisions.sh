# shellcheck shell=bash
# revisions NAME NAMESPACE prints "NUMBER STATUS CHART" for each revision of a release, oldest first.
revisions() {
  local found
  if found=$(helm history "$1" --namespace "$2" --output yaml 2>&1); then
    awk '/^  chart: / { chart = $2 } /^  revision: / { number = $2 } /^  status: / { print number, $2, chart }' <<<"$found"
  elif [[ $found != *"release: not found"* ]]; then
    die "can't read the release $1 in $2: $found"
  fi
}

# base_revision NAME NAMESPACE prints the one that Helm upgrades from: the deployed one, else the last that finished.
base_revision() {
  revisions "$1" "$2" | awk '
    $2 == "deployed" { deployed = $0 }
    $2 == "failed" || $2 == "superseded" { finished = $0 }
    $2 == "uninstalled" { deployed = finished = "" }
    END { print (deployed ? deployed : finished) }'
}

# labels_for NAME NAMESPACE. Helm copies labels to later revisions, whoever makes them.
# So the mark of a revision that was made under the lock is its own number.
labels_for() {
  local number labels=trainstack.io/bundle=true
  number=$(revisions "$1" "$2" | awk '{ last = $1 } END { print last + 1 }') || exit
  if $locked; then labels+=",trainstack.io/revision=$number"; fi
  echo "$labels"
}

# recover NAME NAMESPACE. Helm refuses a release whose last revision never finished.
# Dropping that revision's record touches no object.
# An uninstall that was refused stays unfinished too. Whoever runs this script wants the release back.
recover() {
  local last number status marked drop
  last=$(revisions "$1" "$2" | tail -n 1)
  read -r number status _ <<<"$last"
  [[ $status == pending-* || $status == uninstalling ]] || return 0
  drop=(delete "${HELM_DRIVER:-secret}" --namespace "$2" --selector "owner=helm,name=$1,version=$number,status=$status")
  marked=$(helm list --namespace "$2" --filter "^$1\$" --pending --short --selector "trainstack.io/revision=$number")
  if ! $locked || [[ -z $marked && $status != uninstalling ]]; then
    die "revision $number of $1 is $status, and something else may still be working on it. If not, run" \
      "\`kubectl ${HELM_KUBECONTEXT:+--context $HELM_KUBECONTEXT }${drop[*]}\` and then this script again."
  fi
  echo "Revision $number of $1 was cut short; dropping its record" >&2
  kube "${drop[@]}" >/dev/null
}

# deletes_crds tells whether the manifest on stdin has a CRD that is not marked to be kept.
deletes_crds() {
  awk '
    function finish() { if (is_crd && !is_kept) found = 1; is_crd = is_kept = 0 }
    /^---/ { finish() }
    /^kind: "?CustomResourceDefinition/ { is_crd = 1 }
    /^    helm\.sh\/resource-policy: keep$/ { is_kept = 1 }
    END { finish(); exit !found }'
}

# note_others [COMPONENT...] names the releases of an earlier bundle, less those of the external components.
note_others() {
  local name namespace component manifest
  while read -r name namespace _; do
    [[ $name && $releases != *" $name "* ]] || continue
    for component; do [[ $name != "$component" && $name != "$component"-* ]] || continue 2; done
    manifest=$(helm get manifest "$name" --namespace "$namespace") || continue
    if deletes_crds <<<"$manifest"; then
      echo "Note: the release $name is not in this bundle. Removing it would delete its CRDs, and all their objects." >&2
    else
      echo "Note: the release $name is not in this bundle. If nothing needs it, run \`helm uninstall $name --namespace $namespace\`." >&2
    fi
  done <<<"$(helm list --all-namespaces --no-headers --max 100000 --selector trainstack.io/bundle=true)"
}
