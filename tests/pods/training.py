"""The fixture `training`: a bundle on a cluster, its jobs, and faults. A test's changes end with the test."""

import contextlib
import copy
import hashlib
import secrets

import pytest

from pods.controllers import RELEASE_LABEL, releases
from pods.images import catalog
from pods.job import Job
from pods.rig import links
from pods.rig.cluster import Rig
from support.commands import trainstack
from trainstack.documents import dump, dump_all, parse
from trainstack.resident.names import RECORDER
from trainstack.trainer.constants import AGENT
from trainstack.trainer.model import pod_specs

# These need real GPUs. The nodes declare their devices themselves.
_NEEDS_HARDWARE = ("gpu-operator", "aws-efa", "network-operator", "nvidia-dra-driver-gpu")
_INSTALLED = "installed-bundle"


class Training:
    def __init__(self, cluster, controllers, folder, loaded):
        """`loaded` holds the images that the nodes have, by name, and outlives the test."""
        self.cluster, self.bundle = cluster, None
        self.undo = contextlib.ExitStack()
        self._controllers, self._folder, self._loaded = controllers, folder, loaded
        self._chosen = {catalog.image(kind): kind for kind in catalog.KINDS}

    def install(self, *flags, recipe="h100-eks-training"):
        """Write a bundle with these flags of `trainstack bundle`, install it, and return its folder."""
        components = trainstack("recipe", recipe, "--format=json").ok().json["components"]
        dropped = [
            f"--set={each['name']}:enabled=false" for each in components if each["name"] in _NEEDS_HARDWARE
        ]
        bundle = self._folder / f"bundle-{secrets.token_hex(2)}"
        fitted = (*dropped, *self.cluster.bundle_flags, *self._controllers.flags)
        trainstack("bundle", recipe, *fitted, *flags, "-o", bundle).ok()
        return self.install_folder(bundle)

    def install_folder(self, bundle):
        """Install a bundle over the last one, unless it is the same."""
        digest = hashlib.sha256((bundle / "checksums.txt").read_bytes()).hexdigest()
        last = self.cluster.get("configmap", _INSTALLED)
        if not last or last["data"]["digest"] != digest:
            self.cluster.kubectl("delete", "configmap", _INSTALLED, "--ignore-not-found").ok()
            self._uninstall_others(bundle)
            if self.bundle is None:
                self._forget_pod_security()
            self._controllers.install(bundle)
            self.cluster.kubectl("create", "configmap", _INSTALLED, f"--from-literal=digest={digest}").ok()
        self.bundle = bundle
        self._load_agents()
        self._await_recorder()
        return bundle

    def _await_recorder(self):
        """No installer does, and only a running recorder learns who submits a job."""
        found = self.cluster.items("deployments", "-A", f"--field-selector=metadata.name={RECORDER}")
        for each in found if self._controllers.job_kind == "trainjob" else ():
            own = (f"deployment/{RECORDER}", "--namespace", each["metadata"]["namespace"])
            self.cluster.kubectl("rollout", "status", *own, "--timeout=180s").ok()

    def _load_agents(self):
        """Every job needs this image, also one that `accept` or the SDK submits."""
        pods = [pod for each in self.cluster.items("clustertrainingruntimes") for pod in pod_specs(each)]
        starters = [each for pod in pods for each in pod.get("initContainers", [])]
        for name in {each["image"] for each in starters if each["name"] == AGENT}:
            self._load(name, self._chosen.setdefault(name, "agent"))

    def _forget_pod_security(self):
        """A team's namespace outlives its test, and no install loosens the level that its bundle chose."""
        enforce = "pod-security.kubernetes.io/enforce"
        chosen = f"--selector=trainstack.io/team,{enforce}=baseline"
        self.cluster.kubectl("label", "namespaces", chosen, f"{enforce}-").ok()

    def _uninstall_others(self, bundle):
        """Remove an earlier bundle's own charts, newest first: its queues would hold this test's jobs.

        Upstream charts stay. Kueue can't be installed again while roles that outlive its release remain.
        """
        kept = {(each["namespace"], each["name"]) for each in releases(bundle)}
        listing = ("--all-namespaces", "--selector", RELEASE_LABEL, "--date", "--reverse", "--output=json")
        for each in self.cluster.run("helm", "list", *listing).ok().json:
            is_own_chart = each["chart"] == f"{each['name']}-0.1.0"
            if is_own_chart and (each["namespace"], each["name"]) not in kept:
                done = self.cluster.run("helm", "uninstall", each["name"], "-n", each["namespace"], "--wait")
                if "trainstack-keep-runtimes" not in done.err:  # A removed team's job still uses one.
                    done.ok()

    def example(self, name):
        """The TrainJob in the bundle's examples/NAME.yaml."""
        path = self.bundle / "examples" / f"{name}.yaml"
        (trainjob,) = [
            each.data for each in parse(path.read_text(), str(path)) if each.data["kind"] == "TrainJob"
        ]
        return trainjob

    def submit(self, trainjob):
        """Start a TrainJob. Its name gets a suffix, as DNS may remember the pods of an earlier one."""
        trainjob = copy.deepcopy(trainjob)
        metadata = trainjob["metadata"]
        metadata["name"] += f"-{secrets.token_hex(2)}"
        rendered = self.load_images(trainjob)
        self._controllers.submit(trainjob, rendered)
        return self.job(metadata["name"], metadata.get("namespace", "default"))

    def submit_as_is(self, *objects):
        """Start a TrainJob under its own name, after the runtime that comes before it. Loads no image."""
        *runtimes, trainjob = objects
        flags = ("--bundle", self.bundle, "--format=json")
        rendered = trainstack("render", "-", *flags, stdin=dump_all(objects)).ok().json["items"]
        if runtimes:
            self.apply(*runtimes)
        self._controllers.submit(trainjob, rendered)
        return self.job(trainjob["metadata"]["name"], trainjob["metadata"].get("namespace", "default"))

    def job(self, name, namespace="default"):
        """Watch a TrainJob that exists, such as one that the SDK made."""
        job = Job(self.cluster, self._controllers, name, namespace)
        self.undo.callback(job.delete)
        return job

    def use_image(self, name, image):
        """In this test, `name` is that image: an Image, or one of pods.images.catalog.KINDS."""
        self._chosen[name] = image
        self._load(name, image)

    def load_images(self, trainjob):
        """Put a stand-in for each image of the job on the nodes. Returns what `render` makes of the job."""
        flags = ("--bundle", self.bundle, "--format=json")
        rendered = trainstack("render", "-", *flags, stdin=dump(trainjob)).ok().json["items"]
        runtime = self.cluster.get("clustertrainingruntime", trainjob["spec"]["runtimeRef"]["name"])
        framework = runtime["metadata"]["labels"].get("trainer.kubeflow.org/framework")
        (jobset,) = [each for each in rendered if each["kind"] == "JobSet"]
        pods = [each["template"]["spec"]["template"]["spec"] for each in jobset["spec"]["replicatedJobs"]]
        containers = [each for pod in pods for each in (*pod.get("initContainers", []), *pod["containers"])]
        trainers = {each["image"] for each in containers if each["name"] == "node"}
        for name in {each["image"] for each in containers}:
            if name in self._chosen:
                self._load(name, self._chosen[name])
            elif name in trainers:
                self._load(name, catalog.FRAMEWORKS.get(framework, "debian"))
            else:
                self._load(name, "flux-view" if "flux-view" in name else "debian")
        return rendered

    def _load(self, name, image):
        if self._loaded.get(name) != image:
            self.cluster.load(name, catalog.KINDS[image]() if isinstance(image, str) else image)
            self._loaded[name] = image

    def apply(self, *objects):
        """Make objects, such as a Secret, for the length of the test."""
        self.cluster.apply(*objects)
        for each in objects:
            removal = ("delete", "--filename=-", "--ignore-not-found", "--wait=false")
            self.undo.callback(self.cluster.kubectl, *removal, stdin=dump(each))

    def shared_claim(self, name, namespace="default"):
        """Make a PersistentVolumeClaim that every node can mount, and return the folder behind it."""
        self._rig("a volume that all nodes share")
        folder = self._folder / f"{name}-{secrets.token_hex(4)}"
        folder.mkdir()
        folder.chmod(0o777)
        size = {"storage": "1Gi"}
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {**common, "capacity": size, "hostPath": {"path": str(folder)}}
        volume["claimRef"] = {"name": name, "namespace": namespace}
        claim = {**common, "resources": {"requests": size}, "volumeName": folder.name}
        # An earlier test's claim stays until its pods have gone.
        self.cluster.kubectl("delete", "pvc", name, "--namespace", namespace, "--ignore-not-found").ok()
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": folder.name},
                "spec": volume,
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": name, "namespace": namespace},
                "spec": claim,
            },
        )
        # The scheduler can miss a binding that comes after the pod, and then waits 5 minutes.
        bound = ("--for=jsonpath={.status.phase}=Bound", "--timeout=120s")
        self.cluster.kubectl("wait", f"pvc/{name}", "--namespace", namespace, *bound).ok()
        return folder

    def _rig(self, purpose):
        if not isinstance(self.cluster, Rig):
            pytest.skip(f"only the project's own rig gives {purpose}")
        return self.cluster

    def need_nodes(self, count):
        """Have at least that many nodes for jobs, and return their names."""
        present = self.cluster.nodes()
        if len(present) < count:
            rig = self._rig(f"{count} nodes")
            added = [f"node-{number}" for number in range(len(present) + 1, count + 1)]
            for node in added:
                self.undo.callback(self._remove_node, node)
            rig.start_nodes(*added)
            self._reload()
        return self.cluster.nodes()

    def add_small_node(self, disk):
        """A node with a disk of that size, such as "2G", whose kubelet evicts the pod that fills it."""
        node = "node-9"
        rig = self._rig("a node with a small disk")
        self.undo.callback(self._remove_node, node)
        rig.start_nodes(node, disk=disk)
        self._reload()
        return node

    def _reload(self):
        """A node that has just started lacks the images."""
        self._loaded.clear()
        if self.bundle:
            self._load_agents()

    def _remove_node(self, node):
        if node in self.cluster.running_nodes():
            self.cluster.stop_node(node)
        self.cluster.kubectl("delete", "node", node, "--ignore-not-found").ok()

    def label_node(self, node, key, value):
        self.cluster.kubectl("label", "node", node, f"{key}={value}").ok()
        self.undo.callback(self.cluster.kubectl, "label", "node", node, f"{key}-")

    def cut_off_node(self, node):
        """The node and its pods run on, and no packet reaches or leaves them."""
        links.cut(self._rig("a node to cut off"), node)
        self.undo.callback(self.restore_node, node)

    def cut_off_pods(self, node):
        """The node stays ready, and its pods reach no other node."""
        links.cut_pods(self._rig("a node to cut off"), node)
        self.undo.callback(self.restore_node, node)

    def slow_node(self, node, megabits):
        links.slow(self._rig("a node to slow"), node, megabits)
        self.undo.callback(self.restore_node, node)

    def lose_node(self, node):
        """The node's kubelet and pods end with no word to anyone. Its Node stays, until a test deletes it."""
        self.cut_off_node(node)
        self.cluster.stop_node(node)

    def restore_node(self, node):
        """Undo any of these faults, and wait until the node takes pods."""
        links.mend(self.cluster, node)
        self.cluster.start_nodes(node)
        self._reload()
