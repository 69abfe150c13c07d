"""Seeded sets of Kueue objects with one job each. No two sets share a name, so all fit one cluster."""

import random

from support.job_kinds import custom
from trainer.made import replicated, runtime, train_job

KUEUE, GPU = "kueue.x-k8s.io", "nvidia.com/gpu"
RACK, HOST = "example.com/rack", "kubernetes.io/hostname"
LABELS = {"pool": ("a", "b"), "generation": ("1", "2", "3")}
"""The labels of flavors, and the values that nodes have."""
_QUOTAS = {
    GPU: (0, 8, 16, 32, 64, 64),
    "cpu": ("3500m", 16, 64, 64),
    "memory": ("8Gi", "60G", "1Ti", "1Ti"),
    "pods": (3, 50),
    "example.com/credits": (20, 200),
}
_REQUESTS = {GPU: (0, 1, 2, 4, 8), "cpu": ("500m", 1, 4), "memory": ("2Gi", "15Gi"), "example.org/nic": (1,)}
_GROUPINGS = (
    *[[[GPU]]] * 2,
    [[GPU, "pods"]],
    [["cpu", "memory"], [GPU]],
    *[[["cpu", "memory", GPU]]] * 3,
    *[[["cpu", "memory", GPU, "example.com/credits"]]] * 2,
)


def queue_set(seed):
    """The objects, the job last."""
    return _Set(seed).objects()


class _Set(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.name = f"s{seed}"
        self.version = self.choice(("v1beta1", "v1beta2", "v1beta2"))
        self.topologies = self.choice((0, 0, 0, 0, 0.5, 1, 1))
        """The share of flavors that have one."""
        self.grouping = self.choice(_GROUPINGS)
        self.made = []

    def chance(self, share):
        return self.random() < share

    def sometimes(self, share, **fields):
        return fields if self.chance(share) else {}

    def add(self, kind, suffix, spec, absent=0.0, **metadata):
        """The name of a Kueue object, which may be left out."""
        name = f"{self.name}-{suffix}" if suffix != "default" else suffix
        if not self.chance(absent):
            self.made.append(custom(f"{KUEUE}/{self.version}", kind, spec, {"name": name, **metadata}))
        return name

    def objects(self):
        labels = {"team": self.choice(("a", "a", "a", "b"))}
        namespace = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": self.name, "labels": labels},
        }
        queue = self.cluster_queue()
        local = {"clusterQueue": queue, **self.sometimes(0.02, stopPolicy="Hold")}
        is_default = self.chance(0.2)
        name = self.add("LocalQueue", "default" if is_default else "main", local, namespace=self.name)
        labels = {} if is_default else {f"{KUEUE}/queue-name": name + "x" * self.chance(0.02)}
        if self.chance(0.15):
            labels[f"{KUEUE}/priority-class"] = f"{self.name}-high"
            if self.chance(0.8):
                head = custom(
                    f"{KUEUE}/{self.version}", "WorkloadPriorityClass", None, {"name": f"{self.name}-high"}
                )
                self.made.append({key: value for key, value in head.items() if value} | {"value": 5})
        if self.chance(0.08):
            limits = [{"type": "Container", self.choice(("default", "defaultRequest")): {"cpu": "500m"}}]
            self.made.append(custom("v1", "LimitRange", {"limits": limits}, {"namespace": self.name}))
        build = self.choice((self.job, self.job_set, self.train_job, self.train_job, self.roles))
        return [namespace, *self.made, *build({"name": self.name, "namespace": self.name, "labels": labels})]

    def cluster_queue(self):
        flavors = [
            [self.flavor(f"f{index}{at}") for at in range(self.choice((1, 1, 2, 3)))]
            for index in range(len(self.grouping))
        ]
        spec = {**self.selector(), **self.sometimes(0.02, stopPolicy="HoldAndDrain")}
        if self.chance(0.02):
            older = {"admissionChecks": ["absent"]}
            newer = {"admissionChecksStrategy": {"admissionChecks": [{"name": "absent"}]}}
            spec |= older if self.version == "v1beta1" else newer
        if has_cohort := self.chance(0.5):
            spec |= self.cohort(flavors)
        return self.add("ClusterQueue", "q", spec | self.quotas(flavors, has_cohort), absent=0.02)

    def cohort(self, flavors):
        field, own, top = (
            "cohort" if self.version == "v1beta1" else "cohortName",
            *(f"{self.name}-{each}" for each in ("cohort", "top")),
        )
        if has_top := self.chance(0.4):
            self.add("Cohort", "cohort", {"parentName": top, **self.quotas(flavors, True)})
            self.add("Cohort", "top", self.sometimes(0.1, parentName=own) | self.quotas(flavors, False), 0.3)
        for at in range(self.randint(0, 2)):
            parent = top if has_top and self.chance(0.5) else own
            self.add("ClusterQueue", f"lender{at}", {field: parent, **self.quotas(flavors, True)})
        return {field: own}

    def quotas(self, flavors, has_parent):
        def quota(name):
            amounts = {"name": name, "nominalQuota": (nominal := self.choice(_QUOTAS[name]))}
            if has_parent:
                amounts |= self.sometimes(0.3, borrowingLimit=self.choice((0, *_QUOTAS[name][:2])))
                amounts |= self.sometimes(0.3, lendingLimit=self.choice((0, _QUOTAS[name][0], nominal)))
            return amounts

        groups = [
            {
                "coveredResources": covered,
                "flavors": [{"name": name, "resources": list(map(quota, covered))} for name in names],
            }
            for covered, names in zip(self.grouping, flavors, strict=True)
        ]
        return {"resourceGroups": groups}

    def selector(self):
        name = "kubernetes.io/metadata.name"
        choices = (
            {"matchLabels": {name: self.choice((self.name, self.name, "other"))}},
            {"matchLabels": {"team": "a"}},
            {"matchExpressions": [{"key": name, "operator": "NotIn", "values": ["kube-system"]}]},
            {"matchExpressions": [{"key": "team", "operator": self.choice(("Exists", "DoesNotExist"))}]},
        )
        return self.sometimes(0.97, namespaceSelector=self.choice(choices) if self.chance(0.2) else {})

    def flavor(self, suffix):
        spec = {"nodeLabels": self.node_labels(), **self.sometimes(0.1, tolerations=[self.toleration()])}
        if self.chance(0.2):
            effect = self.choice(("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"))
            spec["nodeTaints"] = [{"key": "reserved", "value": self.choice("xy"), "effect": effect}]
        if self.chance(self.topologies):
            levels = [{"nodeLabel": each} for each in self.choice(([RACK, HOST], [RACK, HOST], [HOST]))]
            spec["topologyName"] = self.add("Topology", suffix, {"levels": levels}, absent=0.03)
        return self.add("ResourceFlavor", suffix, spec, absent=0.015)

    def node_labels(self):
        return {key: self.choice(LABELS[key]) for key in self.sample(sorted(LABELS), self.randint(1, 2))}

    def toleration(self):
        exact = {"key": "reserved", "value": self.choice("xy")}
        chosen = self.choice(
            (exact, exact, {"key": "reserved", "operator": "Exists"}, {"operator": "Exists"})
        )
        return chosen | self.sometimes(0.3, effect="NoSchedule")

    def placement(self):
        terms = (
            {"key": "pool", "operator": self.choice(("In", "NotIn")), "values": [self.choice("ab")]},
            {"key": "generation", "operator": self.choice(("Gt", "Lt")), "values": ["2"]},
            {"key": "pool", "operator": "Exists"},
        )
        chosen = [
            {"matchExpressions": self.sample(terms, self.randint(1, 2))} for _ in range(self.randint(1, 2))
        ]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": chosen}}
        choices = (
            {},
            {},
            {},
            {},
            {"nodeSelector": self.node_labels()},
            {"affinity": {"nodeAffinity": required}},
        )
        return self.choice(choices) | self.sometimes(0.4, tolerations=[self.toleration()])

    def annotations(self):
        if not self.chance(0.7 if self.topologies else 0.02):
            return {}
        level = self.choice((RACK, HOST, HOST))
        slices = {"slice-required-topology": HOST, "slice-size": "1"}
        chosen = self.choice(
            (
                *[{"required-topology": level}, {"preferred-topology": level}] * 6,
                *[{"unconstrained-topology": "true"}, slices] * 3,
                {"unconstrained-topology": "false"},
                {"required-topology": level, "preferred-topology": level},
                slices | {"slice-size": "9"},
                {"slice-size": "1"},
            )
        )
        return {f"{KUEUE}/podset-{key}": value for key, value in chosen.items()}

    def resources(self):
        covered = {name for group in self.grouping for name in group}
        names = [name for name in _REQUESTS if self.chance(0.8 if name in covered else 0.08)]
        names = ["cpu"] if self.chance(0.1) else names  # As a launcher does.
        return {"limits": {name: self.choice(_REQUESTS[name]) for name in names}}

    def template(self, name="node"):
        container = {"name": name, "image": "train:1", "resources": self.resources()}
        spec = {"containers": [container], "restartPolicy": "Never", **self.placement()}
        if self.chance(0.15):
            helper = {"name": "helper", "image": "helper:1", "resources": self.resources()}
            spec["initContainers"] = [helper | self.sometimes(0.5, restartPolicy="Always")]
        return {"metadata": {"annotations": self.annotations()}, "spec": spec}

    def job_spec(self):
        count = self.randint(1, 4)
        return {"parallelism": count, "completions": count, "template": self.template()}

    def job(self, metadata):
        spec = self.job_spec()
        if spec["parallelism"] > 1 and self.chance(0.3):
            metadata = metadata | {"annotations": {f"{KUEUE}/job-min-parallelism": "1"}}
        return [custom("batch/v1", "Job", spec, metadata)]

    def job_set(self, metadata):
        members = [
            {"name": name, "replicas": self.choice((1, 1, 2)), "template": {"spec": self.job_spec()}}
            for name in "abc"[: self.randint(1, 3)]
        ]
        return [custom("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": members}, metadata)]

    def train_job(self, metadata):
        entry = replicated()
        entry["template"]["spec"]["template"] = self.template()
        trainer = {"numNodes": self.randint(1, 4), **self.sometimes(0.3, resourcesPerNode=self.resources())}
        return [runtime("torch", entry, name=self.name), train_job(self.name, metadata=metadata, **trainer)]

    def roles(self, metadata):
        api_version, kind, field, first = self.choice(
            (
                ("kubeflow.org/v1", "PyTorchJob", "pytorchReplicaSpecs", "Master"),
                ("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs", "Launcher"),
            )
        )
        counts = {first: 1, "Worker": self.randint(1, 3)}
        roles = {
            role: {"replicas": count, "template": self.template("pytorch")} for role, count in counts.items()
        }
        if self.topologies and self.chance(0.4):
            for role in roles.values():
                together = {f"{KUEUE}/podset-group-name": "all", f"{KUEUE}/podset-required-topology": HOST}
                role["template"]["metadata"]["annotations"] = together
        return [custom(api_version, kind, {field: roles}, metadata)]
