"""The pods of a JobSet's `node` job."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from flux.rig.images import view_image
from flux.rig.network import Network
from support.commands import run, write_files
from support.control_plane import wait_for

INDEX_FIELD = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
CLUSTER_DOMAIN = "svc.rig.internal"
PATIENCE = 180
AGENT = ("trainstack-agent", "trainstack-gate", "trainstack-verdict")


def expand(text, env):
    """Kubernetes' own expansion: $(NAME) if it is set, and $$ for $."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


def without_agent(pod_spec):
    """This rig runs one container at a time. tests/pods runs Flux beside the agent."""
    return pod_spec | {
        key: [each for each in pod_spec[key] if each["name"] not in AGENT]
        for key in ("initContainers", "containers", "volumes")
    }


def first_child(pid):
    return int(run("ps", "-o", "pid=", "--ppid", pid).ok().out.split()[0])


class Job:
    """`packages` are the Flux installs in the view. `files` is a folder that pods see at /rig."""

    def __init__(self, stack, folder, objects, packages, files, user=0, ipv6=False):
        self.stack, self.folder, self.user, self.files = stack, folder, user, files
        self.objects = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        (jobset,) = (each for each in objects if each["kind"] == "JobSet")
        self.name, self.namespace = jobset["metadata"]["name"], jobset["metadata"].get("namespace", "default")
        (replicated,) = jobset["spec"]["replicatedJobs"]
        spec = replicated["template"]["spec"]
        self.pod_spec = without_agent(spec["template"]["spec"])
        self.packages = packages
        self.view = view_image(folder / "view-image", packages)
        self.network = Network(stack, ipv6)
        self.hosts = [f"{self.name}-{replicated['name']}-0-{index}" for index in range(spec["completions"])]
        self.pods = [Pod(self, index) for index in range(len(self.hosts))]
        self.lead, self.worker = self.pods[0], self.pods[-1]

    def run(self):
        """Start every pod and return their exit codes."""
        return self.start().wait()

    def start(self):
        for pod in self.pods:
            pod.start()
        return self

    def wait(self):
        return [pod.wait() for pod in self.pods]

    def said(self, tag):
        """What follows the tag on the lines of the lead's log that start with it, sorted."""
        return sorted(re.findall(rf"^{tag} (.*)$", self.lead.log, re.M))

    def volume_files(self, volume):
        if source := volume.get("configMap"):
            data = self.objects["ConfigMap", source["name"]]["data"]
            return {key: text.encode() for key, text in data.items()}, source.get("defaultMode", 0o644)
        if source := volume.get("secret"):
            data = self.objects["Secret", source["secretName"]]["data"]
            return {key: base64.b64decode(text) for key, text in data.items()}, source.get(
                "defaultMode", 0o644
            )
        assert "emptyDir" in volume, f"the rig has no such volume: {volume}"
        return {}, None


class Pod:
    def __init__(self, job, index):
        self.job, self.index, self.host = job, index, job.hosts[index]
        self.folder = job.folder / self.host
        self.network = job.network.plug(index)
        self.device_env = {}
        """What the image or a device plugin sets."""
        self.process = None
        for volume in [*job.pod_spec["volumes"], {"name": ".tmp", "emptyDir": {}}]:
            self._make_volume(volume)
        write_files(self.folder, {"log": "", "resolv.conf": "", "nsswitch.conf": "hosts: files\n"})
        (self.folder / "root").mkdir()
        self.resolve(range(len(job.hosts)))

    def _make_volume(self, volume):
        folder = self.folder / "volumes" / volume["name"]
        folder.mkdir(parents=True)
        files, mode = self.job.volume_files(volume)
        for name, content in files.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode)
        folder.chmod(0o755 if files else 0o777)

    def resolve(self, indexes):
        """Make these pods' names known to this one, as DNS would."""
        job, lines = self.job, ["127.0.0.1 localhost"]
        for index in sorted({self.index, *indexes}):
            short = f"{job.hosts[index]}.{job.name}"
            own = self.host if index == self.index else ""
            lines.append(
                f"{job.network.address(index)}\t{short}.{job.namespace}.{CLUSTER_DOMAIN}\t{own} {short}"
            )
        (self.folder / "hosts").write_text("\n".join(lines) + "\n")

    def _environment(self, container):
        env = {"JOB_COMPLETION_INDEX": str(self.index)}
        for variable in container.get("env", []):
            if "valueFrom" in variable:
                assert variable["valueFrom"]["fieldRef"]["fieldPath"] == INDEX_FIELD
                env[variable["name"]] = str(self.index)
            else:
                env[variable["name"]] = expand(variable.get("value", ""), env)
        return env

    def _mounts(self, container):
        mounts = {
            f"/etc/{name}": (self.folder / name, True) for name in ("hosts", "resolv.conf", "nsswitch.conf")
        }
        mounts["/tmp"] = (
            self.folder / "volumes/.tmp",
            container.get("securityContext", {}).get("readOnlyRootFilesystem"),
        )
        mounts["/rig"] = (self.job.files, True)
        mounts |= {str(prefix): (prefix, True) for prefix in self.job.packages}
        for mount in container["volumeMounts"]:
            mounts[mount["mountPath"]] = (self.folder / "volumes" / mount["name"], mount.get("readOnly"))
        return mounts

    def _spawn(self, container):
        env = self._environment(container)
        image_mounts, links = self.job.view if "flux-view" in container["image"] else ({}, {})
        spec = {
            "argv": [expand(word, env) for word in [*container["command"], *container.get("args", [])]],
            "env": {"PATH": "/usr/bin:/bin", "HOME": "/", "HOSTNAME": self.host, **self.device_env, **env},
            "cwd": container.get("workingDir", "/"),
            "user": self.job.user,
            "root": self.folder / "root",
            "mounts": image_mounts | self._mounts(container),
            "links": links,
        }
        (self.folder / "container.json").write_text(json.dumps(spec, default=str))
        isolate = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]
        start = [
            sys.executable,
            "-I",
            Path(__file__).with_name("container.py"),
            self.folder / "container.json",
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.network.enter, *isolate, *start],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.job.stack.enter_context(self.process)
        self.job.stack.callback(self.process.kill)

    def initialize(self):
        for container in self.job.pod_spec["initContainers"]:
            self._spawn(container)
            assert self.wait() == 0, self.log

    def start(self):
        self.initialize()
        (container,) = self.job.pod_spec["containers"]
        self._spawn(container)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def wait(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.process.wait(PATIENCE)
        raise AssertionError(f"{self.host} still runs after {PATIENCE} s")

    def wait_for_log(self, text, times=1):
        wait_for(lambda: self.log.count(text) >= times or not self.running, repr(text), PATIENCE)
        assert self.log.count(text) >= times, f"{self.host} ended without {text!r}"

    def wait_for_broker(self):
        """Until the broker has had a few seconds in which to look for its peers."""
        self.wait_for_log("node(s), each with")
        time.sleep(3)

    def signal(self, number=signal.SIGTERM):
        os.kill(first_child(self.process.pid), number)

    def exec(self, *command):
        """As `kubectl exec` does, without a terminal."""
        user = [f"--setuid={self.job.user}", f"--setgid={self.job.user}"]
        enter = [
            "nsenter",
            f"--target={first_child(self.process.pid)}",
            "--net",
            "--mount",
            "--uts",
            "--ipc",
            "--pid",
        ]
        return run(
            *enter, "--root", "--wd", *user, "env", "-i", "PATH=/usr/bin:/bin", *command, timeout=PATIENCE
        )
