"""An API server with a bundle's runtimes, queues and policies, on which members run `submit`."""

import base64
import io
import tarfile

from support.commands import trainstack
from support.objects import crd, job_crds
from support.teams import kueue_crds, teams_recipe
from trainstack.bundlefile.charts import bundle_objects
from trainstack.bundlefile.index import read_index
from trainstack.documents import dump, parse

VOLUMES = {
    "datasets": {"claim": "datasets", "mountPath": "/datasets", "readOnly": True},
    "data": {"claim": "data", "mountPath": "/data"},
    "home": {"claim": "home"},
}
TEAMS = {
    "llm": {"gpus": 32, "groups": ["llm-devs"], "volumes": VOLUMES},
    "vision": {"gpus": 8, "borrow": 0, "groups": ["vision-devs"]},
}
_KINDS = (
    *("Namespace", "ClusterRole", "ClusterRoleBinding", "RoleBinding", "ClusterTrainingRuntime"),
    *("TrainingRuntime", "ClusterQueue", "LocalQueue", "ResourceFlavor", "WorkloadPriorityClass"),
)


def install(cluster, folder):
    """Returns a kubeconfig for a member of each team."""
    trainstack("bundle", teams_recipe(folder, TEAMS), "-o", folder / "bundle").ok()
    found = bundle_objects(folder / "bundle", read_index(folder / "bundle"))
    manifests = [each for own in found.values() for each in own]
    kinds = [crd(kind, "trainer.kubeflow.org", version="v1alpha1") for kind in _KINDS if "Runtime" in kind]
    kinds[0]["spec"]["scope"] = "Cluster"
    cluster.apply(*job_crds(), *kueue_crds(), *kinds)
    cluster.install_crds()
    wanted = [each for kind in _KINDS for each in manifests if each.kind == kind]
    wanted += [each for each in manifests if (each.kind, each.name) == ("ConfigMap", "flux-entrypoint")]
    cluster.apply(*({**x.data, "metadata": {"namespace": x.namespace, **x.metadata}} for x in wanted))
    for team in TEAMS:
        (config,) = parse(cluster.kubeconfig.read_text(), "kubeconfig")
        config.data["users"][0]["user"] |= {"as": "lee", "as-groups": [f"{team}-devs"]}
        config.data["contexts"][0]["context"]["namespace"] = team
        (folder / team).write_text(dump(config.data))
    return {team: folder / team for team in TEAMS}


def carried(objects):
    """The files of the ConfigMaps, by key."""
    maps = (each["binaryData"] for each in objects if each["kind"] == "ConfigMap")
    return {key: base64.b64decode(text) for data in maps for key, text in data.items()}


def archive_of(objects):
    parts = (content for key, content in sorted(carried(objects).items()) if key.startswith("part-"))
    return tarfile.open(fileobj=io.BytesIO(b"".join(parts)))
