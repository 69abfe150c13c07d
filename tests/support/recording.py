"""A real API server with a bundle's recorder and teams. The test plays the controllers and the kubelets."""

import contextlib
import secrets
import shutil
import subprocess
import sys
import time
from urllib.parse import urlsplit

from support.commands import trainstack, write_files
from support.control_plane import free_ports, wait_for
from support.job_pods import pod
from support.kubelet import kubelet
from support.objects import crd, job_crds
from support.teams import teams_recipe
from trainstack.bundlefile.charts import bundle_objects
from trainstack.bundlefile.index import read_index
from trainstack.documents import dump, parse
from trainstack.resident import names
from trainstack.resident.client import MERGE, Client
from trainstack.resident.facts import stamp
from trainstack.resident.recorder.store import path_of

HOME, NODES = "kubeflow-system", ("gpu-0", "gpu-1", "gpu-2")
_KUEUE = "kueue.x-k8s.io"


class Site(contextlib.ExitStack):
    def __init__(self, cluster, folder, *, with_recorder=True):
        super().__init__()
        self.cluster, self.folder, self.process = cluster, folder, None
        self.admin = self._client("admin", cluster.token)
        recipe = teams_recipe(folder, {"llm": {"gpus": 8, "groups": ["llm-devs"]}})
        trainstack("bundle", recipe, "-o", folder / "b").ok()
        found = bundle_objects(folder / "b", read_index(folder / "b"))
        objects = [each.data for own in found.values() for each in own]
        self._own = {each["kind"]: each for each in objects if each["metadata"]["name"] == names.RECORDER}
        self._install([each for each in objects if _is_needed(each, with_recorder)], with_recorder)
        port, self.logs = self.enter_context(kubelet(cluster))
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": port}}
        for node in NODES:
            self.admin.send("POST", "/api/v1/nodes", {"metadata": {"name": node}, "status": status})
        self.callback(self.kill_recorder)

    def _client(self, name, token):
        account = write_files(self.folder / name, {"token": token})
        shutil.copy(self.cluster.ca_file, account / "ca.crt")
        return Client("127.0.0.1", urlsplit(self.cluster.server).port, account)

    def _install(self, objects, with_recorder):
        queues = [crd(kind, _KUEUE, version="v1beta2") for kind in ("Workload", "LocalQueue", "ClusterQueue")]
        queues[-1]["spec"]["scope"] = "Cluster"
        self.cluster.kubectl("create", "namespace", HOME).ok()
        self.cluster.apply(*job_crds(), *queues, *objects)
        self.cluster.install_crds()
        if not with_recorder:
            return
        (self._port,) = free_ports(1)
        hook = self._own["MutatingWebhookConfiguration"]
        hook["webhooks"][0]["clientConfig"] = {"url": f"https://localhost:{self._port}/submitter"}
        own = [self._own[kind] for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding")]
        self.cluster.apply(*own, hook)
        token = self.cluster.kubectl("create", "token", names.RECORDER, "-n", HOME, "--duration=2h").ok().out
        self.recorders_client = self._client("recorder", token)
        items = self._pod_spec["volumes"][0]["configMap"]["items"]
        texts = {each["path"]: self._own["ConfigMap"]["data"][each["key"]] for each in items}
        write_files(self.folder / "resident", texts)

    @property
    def _pod_spec(self):
        return self._own["Deployment"]["spec"]["template"]["spec"]

    def start_recorder(self, *flags):
        """The bundle's text, with the bundle's command and rights, and only the standard library."""
        container = self._pod_spec["containers"][0]
        place = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self.admin.port}
        env = {each["name"]: each["value"] for each in container["env"]} | place
        own = ("--account", self.recorders_client.account, "--listen=127.0.0.1", f"--port={self._port}")
        command = [
            "env",
            *(f"{k}={v}" for k, v in env.items()),
            sys.executable,
            "-S",
            *container["command"][1:],
        ]
        with (self.folder / "recorder.log").open("ab") as log:
            self.process = subprocess.Popen([*command, *own, *flags], cwd=self.folder, stderr=log)

    def kill_recorder(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def await_recorder(self):
        team = self.team()

        def names_the_submitter():
            body = {
                "apiVersion": "trainer.kubeflow.org/v1alpha1",
                "kind": "TrainJob",
                "metadata": {"name": "a"},
            }
            made = self.admin.send("POST", team.jobs_path, body, dryRun="All")
            return names.SUBMITTER in made["metadata"].get("annotations", {})

        since = int(time.time())
        wait_for(names_the_submitter, "the webhook", 60)
        wait_for(lambda: self.status().get("seen", 0) >= since - 12, "the recorder's status", 60)

    def status(self):
        return self.admin.get(path_of(names.STATUS, name=names.RECORDER)).get("spec", {})

    def team(self, gpus=None):
        """A new namespace, with its members' rights. With `gpus`, its jobs are in a queue of that quota."""
        return Team(self, f"team-{secrets.token_hex(3)}", gpus)


def _is_needed(item, with_recorder):
    is_a_record = item["kind"] == "CustomResourceDefinition" and item["spec"]["group"] == names.GROUP
    is_a_role = item["kind"] == "ClusterRole" and item["metadata"]["name"].startswith("trainstack-team-")
    return is_a_role or (is_a_record and with_recorder)


class Team:
    def __init__(self, site, name, gpus):
        self.site, self.name, self.has_queue = site, name, gpus is not None
        self.jobs_path = f"/apis/trainer.kubeflow.org/v1alpha1/namespaces/{name}/trainjobs"
        send, rbac = site.admin.send, "/apis/rbac.authorization.k8s.io/v1"
        send("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        send("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        for path, role in ((f"namespaces/{name}/rolebindings", "member"), ("clusterrolebindings", "reader")):
            binding = {"metadata": {"name": name}, "subjects": [{"kind": "Group", "name": name}]}
            role = {"kind": "ClusterRole", "name": f"trainstack-team-{role}"}
            send("POST", f"{rbac}/{path}", {**binding, "roleRef": role})
        if self.has_queue:
            flavors = [{"name": "all", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": str(gpus)}]}]
            self.make(f"{_KUEUE}/v1beta2", "LocalQueue", "default", spec={"clusterQueue": name})
            spec = {"resourceGroups": [{"flavors": flavors}]}
            self.make(f"{_KUEUE}/v1beta2", "ClusterQueue", name, is_namespaced=False, spec=spec)

    def make(self, api, kind, name, metadata=(), *, is_namespaced=True, **fields):
        root = f"/api/{api}" if api == "v1" else f"/apis/{api}"
        path = f"{root}{f'/namespaces/{self.name}' * is_namespaced}/{kind.lower()}s"
        item = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **dict(metadata)}, **fields}
        return self.site.admin.send("POST", path, item)

    def kubeconfig(self, user="lee"):
        (config,) = parse(self.site.cluster.kubeconfig.read_text(), "kubeconfig")
        config.data["users"][0]["user"] |= {"as": user, "as-groups": [self.name]}
        config.data["contexts"][0]["context"]["namespace"] = self.name
        path = self.site.folder / f"{self.name}-{user.encode().hex()}"
        path.write_text(dump(config.data))
        return path

    def run(self, *args):
        """A command, as a member."""
        return trainstack(*args, "--kubeconfig", self.kubeconfig())

    def submit(self, name="job", size=2, user=None, *, is_suspended=False):
        labels = {f"{_KUEUE}/queue-name": "default"} if self.has_queue else {}
        item = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
        item |= {"metadata": {"name": name, "labels": labels}}
        item |= {"spec": {"runtimeRef": {"name": "torch"}, "suspend": is_suspended}}
        if user:
            login = ("--kubeconfig", self.kubeconfig(user), "--validate=false", "--output=json")
            made = self.site.cluster.kubectl("create", "--filename=-", *login, stdin=dump(item)).ok().json
        else:
            made = self.site.admin.send("POST", self.jobs_path, item)
        return Job(self, made, size)

    def records(self, labels=""):
        return [each["spec"] for each in self.site.admin.items(path_of(names.RECORD, self.name), labels)]

    def await_closed(self, count=1):
        wait_for(lambda: len(self.records(names.CLOSED)) >= count, f"{count} closed records", 60)

    def await_state(self, *states):
        wait_for(lambda: sorted(each["state"] for each in self.records()) == sorted(states), states, 60)


class Job:
    """Each of its pods has 8 GPUs."""

    def __init__(self, team, item, size):
        self.team, self.name, self.uid, self.size = (
            team,
            item["metadata"]["name"],
            item["metadata"]["uid"],
            size,
        )
        self._api, self._pods = team.site.admin, {}
        self.owners = [
            {key: item[key] for key in ("apiVersion", "kind")} | {"name": self.name, "uid": self.uid}
        ]
        template = {"spec": {"parallelism": size, "template": {"spec": _SPEC}}}
        spec = {"replicatedJobs": [{"name": "node", "template": template}]}
        jobset = team.make(
            "jobset.x-k8s.io/v1alpha2", "JobSet", self.name, {"ownerReferences": self.owners}, spec=spec
        )
        self.jobset = jobset["metadata"]["uid"]
        labels = {"jobset.sigs.k8s.io/jobset-name": self.name}
        job = {"parallelism": size, "template": {"spec": {**_SPEC, "restartPolicy": "Never"}}}
        team.make("batch/v1", "Job", f"{self.name}-{self.uid[:8]}", {"labels": labels}, spec=job)

    def start(self, restart=0, ago=0, *, nodes=NODES, spec=(), annotations=()):
        """Pods that have had their nodes, and have run, for `ago` seconds. Returns their names."""
        self._pods, at = {}, int(time.time()) - ago
        for index in range(self.size):
            made = pod(index, restart, job=self.name, uid=self.jobset, created=at, started=at)
            name = f"{self.name}-{index}-{secrets.token_hex(2)}"
            metadata = {"labels": made["metadata"]["labels"], "annotations": dict(annotations)}
            own = {**_SPEC, "nodeName": nodes[index % len(nodes)], **dict(spec)}
            self.team.make("v1", "Pod", name, metadata, spec=own)
            self._pods[name] = at
            self._set_status(name, made["status"])
        return list(self._pods)

    def _path(self, name):
        return f"/api/v1/namespaces/{self.team.name}/pods/{name}"

    def _set_status(self, name, status):
        self._api.patch(f"{self._path(name)}/status", {"status": status}, MERGE)

    def print(self, name, *lines, container="node", at=None):
        self.team.site.logs[name, container].print(*lines, at=at)

    def end_pod(self, name, code=0, after=None):
        """`after` is the seconds that it has run, by default until now."""
        started = self._pods[name]
        end = {
            "startedAt": stamp(started),
            "finishedAt": stamp(time.time() if after is None else started + after),
        }
        states = [{"name": "node", "state": {"terminated": {**end, "exitCode": code}}}]
        self.team.site.logs[name, "node"].end()
        self._set_status(name, {"phase": "Failed" if code else "Succeeded", "containerStatuses": states})

    def delete_pods(self):
        for name in self._pods:
            self.team.site.logs[name, "node"].end()
            self._api.send("DELETE", self._path(name), {"gracePeriodSeconds": 0})
        self._pods = {}

    def change(self, **fields):
        self._api.patch(f"{self.team.jobs_path}/{self.name}", fields, MERGE)

    def end(self, outcome="Complete", reason="Done"):
        condition = {"type": outcome, "status": "True", "reason": reason, "message": "It is over."}
        self.change(status={"conditions": [{**condition, "lastTransitionTime": stamp(time.time())}]})

    def delete(self):
        """With its JobSet and its pods. `cancel` may have deleted the job itself."""
        if self._api.get(path := f"{self.team.jobs_path}/{self.name}"):
            self._api.send("DELETE", path, {})
        self._api.send(
            "DELETE", f"/apis/jobset.x-k8s.io/v1alpha2/namespaces/{self.team.name}/jobsets/{self.name}", {}
        )
        self.delete_pods()


_SPEC = {"containers": [{"name": "node", "image": "none", "resources": {"limits": {"nvidia.com/gpu": "8"}}}]}
