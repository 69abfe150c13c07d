"""Training pods in the states that a scheduler and a kubelet give them. Times are seconds since 1970."""

import json

from trainstack.resident.facts import stamp

NO_ROOM = "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."


def low_on(resource, used="", request="0", threshold="10729029791"):
    """The kubelet's words for an eviction."""
    words = f"The node was low on resource: {resource}. Threshold quantity: {threshold}, available: 97Mi."
    use = f" Container node was using {used}, request is {request}, has larger consumption of {resource}."
    return words + use * bool(used)


def pod(index=0, attempt=0, *, created=1, job="j", uid="u", no_room=0, started=0, **end):
    """`end` may have the times `deleted`, `disrupted` and `finished`, `said`, `code`, `reason`, `report`."""
    marks = {"jobset-name": job, "jobset-uid": uid, "restart-attempt": str(attempt)}
    labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in marks.items()}
    metadata = {
        "name": f"{job}-{index}-a{attempt}",
        "generateName": f"{job}-{index}-",
        "namespace": "default",
        "labels": {**labels, "trainstack.io/agent": "true"},
        "creationTimestamp": stamp(created),
    }
    spec = {
        "containers": [{"name": "node", "image": "none"}],
        "initContainers": [{"name": "trainstack-agent", "image": "none"}],
    }
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(no_room or created)}
    status = {"conditions": [scheduled], "phase": "Running" if started else "Pending"}
    if no_room:
        scheduled |= {"status": "False", "reason": "Unschedulable", "message": NO_ROOM}
    else:
        spec["nodeName"] = f"gpu-{index}"
    if started:
        status["containerStatuses"] = [{"name": "node", "state": {"running": {"startedAt": stamp(started)}}}]
    if "deleted" in end:
        metadata |= {"deletionTimestamp": stamp(end["deleted"] + 300), "deletionGracePeriodSeconds": 300}
    if "disrupted" in end:
        mark = {"type": "DisruptionTarget", "status": "True", "message": end["said"]}
        status["conditions"].append({**mark, "lastTransitionTime": stamp(end["disrupted"])})
    elif "said" in end:
        status |= {"phase": "Failed", "reason": "Evicted", "message": end["said"]}
    if "finished" in end:
        run = {"startedAt": stamp(started), "finishedAt": stamp(end["finished"])}
        run |= {"exitCode": end.get("code", 1), "reason": end.get("reason", "Error")}
        status |= {"phase": "Failed", "containerStatuses": [{"name": "node", "state": {"terminated": run}}]}
    if report := end.get("report"):
        words = {"exitCode": 0, "message": report if isinstance(report, str) else json.dumps(report)}
        status["initContainerStatuses"] = [{"name": "trainstack-agent", "state": {"terminated": words}}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def write(cluster, *pods):
    for each in pods:
        metadata = {key: each["metadata"][key] for key in ("name", "generateName", "labels")}
        cluster.apply({**each, "metadata": metadata, "status": {}})
        change = ("--subresource=status", "--type=merge", "--patch", json.dumps({"status": each["status"]}))
        cluster.kubectl("patch", "pod", metadata["name"], *change).ok()
