"""Seeded runtimes and TrainJobs that reach the corners of Trainer's admission and rendering."""

import random

API = "trainer.kubeflow.org/v1alpha1"
ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
MODELS = ("llama3.2-1b", "llama3.2-3b", "llama3.3-70b", "qwen2.5-1.5b", "mistral-7b")
TUNE_ARGUMENTS = (
    "model.lora_attn_modules=[q_proj]",
    "model.quantize_base=True",
    "model.quantize_base=False",
    "model.use_dora=true",
    "model.use_dora=false",
    "epochs=2",
)
SOURCES = (
    {"value": "1"},
    {"value": ""},
    {},
    {"valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}},
    {"valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    {"valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1024Ki"}}},
    {"valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": False}}},
    {"valueFrom": {"configMapKeyRef": {"key": "k"}}},
)
VOLUMES = (
    {"emptyDir": {}},
    {"emptyDir": {"medium": "Memory", "sizeLimit": "2048Mi"}},
    {"emptyDir": {"medium": ""}},
    {"persistentVolumeClaim": {"claimName": "c", "readOnly": False}},
    {"hostPath": {"path": "/x", "type": ""}},
    {"secret": {"secretName": "s", "defaultMode": 0, "items": []}},
    {"csi": {"driver": "d", "readOnly": False, "volumeAttributes": {"limits": ""}}},
    {"downwardAPI": {"items": [{"path": "p", "resourceFieldRef": {"resource": "limits.cpu"}}]}},
    {"projected": {"sources": [{"serviceAccountToken": {"path": "t", "audience": ""}}]}},
    {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": ""}}}},
)


class Maker(random.Random):
    def some(self, chance, **fields):
        """Each field with that chance. A callable is called, and of a tuple one item is taken."""
        return {
            key: value() if callable(value) else self.choice(value) if isinstance(value, tuple) else value
            for key, value in fields.items()
            if self.random() < chance
        }

    def few(self, options, most=3):
        return self.sample(options, self.randint(0, min(most, len(options))))

    def env(self):
        rare = ["PET_NNODES", "DMLC_TASK_ID", "OMPI_MCA_plm_rsh_args"] if self.random() < 0.15 else []
        names = self.few(["A", "B", "C", "JAX_NUM_PROCESSES", "STORAGE_URI", *rare])
        return [{"name": name, **self.choice(SOURCES)} for name in names]

    def amounts(self):
        device = self.choice(("nvidia.com/gpu", "nvidia.com/gpu", "amd.com/gpu", "nvidia.com/mig-1g.5gb"))
        choices = {"cpu": (1, 6, "0.5", "2500m", "0"), "memory": ("1024Mi", "1.5Gi", "1G", "2e9", 4096)}
        return self.some(0.6, **choices, **{device: (0, 1, 2, "8")})

    def resources(self):
        return self.some(0.65, limits=self.amounts, requests=self.amounts) | self.some(
            0.1, claims=[{"name": "g"}]
        )

    def mounts(self):
        names = self.few(["a", "b", "c", "d"])
        return [
            {"name": name, "mountPath": f"/{name}", **self.some(0.3, readOnly=(True, False), subPath="")}
            for name in names
        ]

    def volumes(self):
        return [{"name": name, **self.choice(VOLUMES)} for name in self.few(["a", "b", "c", "d"], 4)]

    def ports(self):
        numbers = self.few([80, 6006, 29500], 2)
        return [{"containerPort": number, **self.some(0.85, name=f"p{number}")} for number in numbers]

    def security(self):
        return self.some(0.5, runAsUser=(0, 1000), runAsNonRoot=(True, False), seLinuxOptions={"type": ""})

    def container(self, name):
        probe = {"httpGet": {"port": 80, "path": "", "httpHeaders": []}, "initialDelaySeconds": 0}
        command = (["run"], [], ["tune", "run", "output_dir=/o", "tokenizer.path=/t"])
        return {
            "name": name,
            "image": "base:1",
            **self.some(0.6, resources=self.resources, env=self.env),
            **self.some(
                0.3, command=command, args=(["x", ""], []), volumeMounts=self.mounts, ports=self.ports
            ),
            **self.some(0.1, securityContext=self.security, readinessProbe=probe, tty=False, workingDir=""),
            **self.some(0.1, envFrom=[{"configMapRef": {"name": "c"}, "prefix": ""}]),
        }

    def scheduling(self):
        toleration = {"key": "k", "operator": "Exists", "value": "", "effect": ""}
        return self.some(
            0.25,
            volumes=self.volumes,
            nodeSelector=({}, {"a": ""}, {"a": "1", "b": "2"}),
            tolerations=([], [toleration], [{"key": "j", "tolerationSeconds": 0}]),
            imagePullSecrets=lambda: [{"name": name} for name in self.few(["a", "b", "c"])],
            serviceAccountName=("", "sa"),
            securityContext=self.security,
            affinity=({}, {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}}),
        )

    def replicated_job(self, name, ancestor):
        main = self.container("node" if name in ("launcher", "node", "worker") else name)
        if name.endswith("initializer") and self.random() < 0.9:
            main["volumeMounts"] = [{"name": "initializer", "mountPath": "/w"}]
        pod = {
            "containers": [main, *map(self.container, self.few(["side"]))],
            **self.scheduling(),
            **self.some(0.3, initContainers=lambda: [self.init(name) for name in self.few(["pre", "post"])]),
            **self.some(0.08, hostNetwork=False, enableServiceLinks=False, overhead={"cpu": "0.25"}),
            **self.some(
                0.08, priorityClassName=("system-node-critical", "missing", ""), resources=self.resources
            ),
        }
        template = {"spec": pod, **self.some(0.2, metadata=({"labels": {"l": ""}}, {"annotations": {}}))}
        job = {
            "spec": {
                "template": template,
                **self.some(0.15, parallelism=(0, 3), completions=7, backoffLimit=0),
            }
        }
        if ancestor:
            job["metadata"] = {"labels": {ANCESTOR: ancestor}}
        return {"name": name, "template": job, **self.some(0.03 if ancestor else 0.3, replicas=(0, 1, 2))}

    def init(self, name):
        return self.container(name) | self.some(0.4, restartPolicy="Always")

    def policy(self, kind, version):
        if kind == "mpi":
            settings = self.some(
                0.5, numProcPerNode=(1, 4), runLauncherAsNode=(True, True, False), sshAuthMountPath="/a"
            )
            return settings | self.some(0.03, mpiImplementation="")
        target = {"jobName": "node", "containerNames": self.choice((["side"], ["pre"]))}
        return self.some(
            0.15 if kind == "torch" and version != "2.2" else 0, envInjection={"targets": [target]}
        )

    def runtime(self, name, kind, version):
        if kind == "mpi":
            ancestors = self.choice([("trainer", None)] * 4 + [(None, "trainer"), ("trainer", "trainer")])
            roles = self.sample(
                list(zip(("launcher", "node"), ancestors, strict=True)), self.choice((1, 2, 2, 2, 2))
            )
        else:
            roles = [self.choice([("node", "trainer")] * 8 + [("worker", "trainer"), ("node", None)])]
        extra = [("dataset-initializer",) * 2, ("model-initializer",) * 2, ("monitor", None)]
        roles = self.few(extra) + roles if self.random() < 0.4 else roles
        job_set = {
            "replicatedJobs": [self.replicated_job(*role) for role in roles],
            **self.some(0.15, network=({"subdomain": "sub"}, {"subdomain": "", "enableDNSHostnames": False})),
            **self.some(
                0.1, suspend=True, failurePolicy={"maxRestarts": 0, "rules": []}, ttlSecondsAfterFinished=0
            ),
        }
        queue = {"scheduling.volcano.sh/queue-name": self.choice(("q", "q", "q", ""))}
        spec = {
            "template": {
                "spec": job_set,
                **self.some(0.3, metadata={"labels": {"a": "1"}, "annotations": queue}),
            }
        }
        if kind != "none":
            spec["mlPolicy"] = self.some(0.5, numNodes=(0, 1, 1, 3))
        if kind not in ("none", "plain"):
            spec["mlPolicy"][kind] = self.policy(kind, version)
        volcano = (
            {},
            {"networkTopology": {}},
            {"networkTopology": {"mode": "soft", "highestTierAllowed": 3}},
        )
        if groups := self.some(0.25, coscheduling=({}, {"scheduleTimeoutSeconds": 0}), volcano=volcano):
            spec["podGroupPolicy"] = groups
        return {"apiVersion": API, "kind": "ClusterTrainingRuntime", "metadata": {"name": name}, "spec": spec}

    def container_patches(self, names):
        return [
            {"name": name, **self.some(0.5, volumeMounts=self.mounts, securityContext=self.security)}
            | self.some(0.05 if name == "node" else 0.6, env=self.env)
            for name in self.few(names)
        ]

    def patch(self, index, jobs):
        def entry(name):
            pod = self.scheduling() | self.some(
                0.5,
                containers=lambda: self.container_patches(["node", "side"]),
                initContainers=lambda: self.container_patches(["pre", "post"]),
            )
            labels = self.some(0.3, metadata={"labels": {"p": str(index)}})
            return {"name": name, "template": {**labels, "spec": {"template": {"spec": pod, **labels}}}}

        names = self.few([*jobs, *(["ghost"] if self.random() < 0.1 else [])])
        template = {"spec": {"replicatedJobs": list(map(entry, names))}}
        template |= self.some(0.3, metadata={"labels": {"a": "2"}, "annotations": {"n": str(index)}})
        manager = (
            f"example.com/m{index}" if self.random() < 0.97 else self.choice(("me", "A.com/x", "a.com/x y"))
        )
        return {"manager": manager, "trainingRuntimeSpec": {"template": template}}

    def job(self, name, runtime, tune):
        jobs = [job["name"] for job in runtime["spec"]["template"]["spec"]["replicatedJobs"]]
        trainer = self.some(0.5, numNodes=(1, 1, 2, 5, 0), resourcesPerNode=self.resources, env=self.env)
        trainer |= self.some(
            0.3, numProcPerNode=(1, 2, 8, 0), image="job:2", command=(["go"], []), args=(["y"], [])
        )
        if tune:
            trainer |= {"command": ["tune", "run"], "args": self.few([*TUNE_ARGUMENTS * 3, "output_dir=/x"])}
        spec = {"runtimeRef": {"name": runtime["metadata"]["name"]}, **self.some(0.9, trainer=trainer)}
        spec |= self.some(
            0.35, runtimePatches=lambda: [self.patch(at, jobs) for at in range(self.randint(0, 2))]
        )
        spec |= self.some(0.1, suspend=True, activeDeadlineSeconds=9000)
        for field in ("dataset", "model"):
            if self.random() < (0.7 if f"{field}-initializer" in jobs else 0.02):
                settings = self.some(0.6, storageUri="s3://b/k", env=self.env, secretRef=({"name": "s"}, {}))
                spec.setdefault("initializer", {})[field] = settings
        return {
            "apiVersion": API,
            "kind": "TrainJob",
            "metadata": {"name": name, "namespace": "default"},
            "spec": spec,
        }


def make(seed, version="2.3"):
    """A runtime without `mlPolicy.flux`, and a job on it, both named after the seed."""
    maker = Maker(seed)
    kind = maker.choice(("torch", "torch", "tune", "mpi", "mpi", "jax", "xgboost", "plain", "none"))
    name = f"r{seed}-{maker.choice(MODELS)}"
    runtime = maker.runtime(name, "torch" if kind == "tune" else kind, version)
    return runtime, maker.job(f"j{seed}", runtime, kind == "tune")
