"""Stands in for the pods that never run on a bare API server, by writing what they would write."""

import base64
import contextlib
import json
import threading

from kubernetes import client, config
from kubernetes.client.exceptions import ApiException

_NEVER_CALLED = [{"name": "stand-in", "expression": "false"}]
_CERTIFICATE = base64.b64encode(b"written by the controller").decode()


class Controllers:
    """Marks Deployments ready, fills webhook certificates, and lets webhooks admit everything.

    While `serving` is cleared, webhooks fail as they do before their controller serves them.
    """

    def __init__(self, cluster):
        api = config.new_client_from_config(str(cluster.kubeconfig))
        self._apps, self._core = client.AppsV1Api(api), client.CoreV1Api(api)
        self._admission = client.AdmissionregistrationV1Api(api)
        self.serving = threading.Event()
        self.serving.set()

    def reconcile(self):
        for secret in _items(self._core.list_secret_for_all_namespaces, field_selector="type=Opaque"):
            if "webhook" in secret["metadata"]["name"] and not secret.get("data", {}).get("tls.crt"):
                change = {"data": {"tls.crt": _CERTIFICATE}}
                self._core.patch_namespaced_secret(*_place(secret), change, field_manager="rotator")
        for kind in ("validating", "mutating") if self.serving.is_set() else ():
            for each in _items(getattr(self._admission, f"list_{kind}_webhook_configuration")):
                if hooks := [hook["name"] for hook in each["webhooks"] if "matchConditions" not in hook]:
                    change = {
                        "webhooks": [{"name": name, "matchConditions": _NEVER_CALLED} for name in hooks]
                    }
                    getattr(self._admission, f"patch_{kind}_webhook_configuration")(
                        each["metadata"]["name"], change
                    )
        for deployment in _items(self._apps.list_deployment_for_all_namespaces):
            if deployment["status"].get("observedGeneration") != deployment["metadata"]["generation"]:
                self._roll_out(deployment)

    def _roll_out(self, deployment):
        """Helm looks for a ready ReplicaSet with the Deployment's template."""
        (name, namespace), metadata, spec = _place(deployment), deployment["metadata"], deployment["spec"]
        owner = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": name,
            "uid": metadata["uid"],
            "controller": True,
        }
        replica_set = {
            "metadata": {
                "generateName": f"{name}-",
                "labels": spec["selector"]["matchLabels"],
                "ownerReferences": [owner],
            },
            "spec": {key: spec[key] for key in ("replicas", "selector", "template")},
        }
        made = self._apps.create_namespaced_replica_set(namespace, replica_set)
        ready = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), spec["replicas"])
        self._apps.patch_namespaced_replica_set_status(
            made.metadata.name, namespace, {"status": {**ready, "observedGeneration": 1}}
        )
        conditions = [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ]
        status = {**ready, "updatedReplicas": spec["replicas"], "observedGeneration": metadata["generation"]}
        self._apps.patch_namespaced_deployment_status(
            name, namespace, {"status": {**status, "conditions": conditions}}
        )


def _items(lister, **options):
    return json.loads(lister(_preload_content=False, **options).read())["items"]


def _place(item):
    return item["metadata"]["name"], item["metadata"]["namespace"]


@contextlib.contextmanager
def stand_in_controllers(cluster):
    """Run `Controllers` in a thread for the length of the block."""
    controllers, stop = Controllers(cluster), threading.Event()

    def loop():
        while not stop.wait(0.3):
            with contextlib.suppress(ApiException):  # Helm changed the object meanwhile: try again.
                controllers.reconcile()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield controllers
    finally:
        stop.set()
        thread.join()
