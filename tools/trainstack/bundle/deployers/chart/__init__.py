"""One `helm install`: a bundle whose root is a chart that wraps Trainer's."""

from trainstack.bundle.deployers import Steps
from trainstack.bundle.deployers.chart.fold import single_chart
from trainstack.bundle.deployers.readme import readme
from trainstack.bundle.model import Bundle
from trainstack.documents import format_path, leaves

_NULLS = "Helm 4 ignores the null in {} unless you also pass the chart's values.yaml with --values."
_INSTRUCTIONS = """
## Install

This folder is a Helm chart of Kubeflow Trainer, JobSet, the runtimes and the Flux ConfigMaps, for a cluster
that has its GPU drivers. This installs or upgrades it:

    helm upgrade --install {name} . --namespace {namespace} --create-namespace{values}

On Helm 4, add `--server-side=false`. Without it, an upgrade conflicts with the certificates that the
controllers write, and stops half done.

## What one chart costs

- The release's name and namespace are fixed, because `crds/` names them as the owner of a CRD. Any others
  fail with "invalid ownership metadata". Choose them with `trainstack bundle --release-name --namespace`.
- `helm uninstall` fails half done, as the policy trainstack-keep-crds keeps Trainer's CRDs and the jobs.
  `trainstack preflight` then prints the step before a new install. To remove those too, delete the policy.
- Coming from Trainer 2.2 needs `--take-ownership` once.
- Trainer's webhook never validates these runtimes. They skip it by a label, as it isn't serving yet.
- Every upgrade, even of one runtime, blanks JobSet's webhook certificate until JobSet writes it again.
- All objects go in at once, so no manifest waits for another.
"""
_WITHOUT_TRAINER = """
## Install

This folder is a Helm chart of the runtimes and the Flux ConfigMaps, for a cluster that has Kubeflow Trainer.
This installs or upgrades it:

    helm upgrade --install {name} . --namespace {namespace} --create-namespace{values}

Never give it the name of the release that holds Trainer: Helm would remove Trainer, and every TrainJob.
"""


def deploy(bundle: Bundle) -> Bundle:
    release = bundle.index.releases[0]
    nulls = [
        format_path(path)
        for path, value in leaves(bundle.values(release))
        if release.chart and value is None and path[0] == release.chart_name
    ]
    values = " --values values.yaml" if nulls else ""
    text = _INSTRUCTIONS if release.chart else _WITHOUT_TRAINER
    instructions = text.format(name=release.name, namespace=release.namespace, values=values)
    if nulls:
        bundle = bundle.with_notices(_NULLS.format(", ".join(nulls)))
    return bundle.with_files({"README.md": readme(bundle, instructions)})


STEPS = Steps(deploy, arrange=single_chart)
