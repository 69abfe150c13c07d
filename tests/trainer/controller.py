"""The real Trainer, JobSet and Kueue, with their webhooks, on loopback beside a throw-away API server."""

import base64
import contextlib
import datetime
import ipaddress
import json
import re

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.commands import run
from support.control_plane import background, free_ports, wait_for
from trainstack.documents import dig, dump
from trainstack.trainer.constants import JOBSET_API

GROUP = "trainer.kubeflow.org"
_CERTIFICATES = "k8s-webhook-server/serving-certs"
POD_GROUPS = {
    "scheduling.x-k8s.io/v1alpha1": {},
    "scheduling.volcano.sh/v1beta1": {"queue": {"type": "string", "default": "default"}},
}


def pod_group_crd(api_version):
    """A stand-in for a scheduler's CRD, which takes any spec."""
    group, version = api_version.split("/")
    spec = {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "properties": POD_GROUPS[api_version],
    }
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"podgroups.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "PodGroup", "plural": "podgroups"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def install_stored_crds(cluster, helm, upstream_chart):
    """Trainer's, JobSet's and Kueue's, in only the versions that need no conversion. Returns them whole."""
    charts = (upstream_chart("kubeflow-trainer", "2.3.0"), upstream_chart("kueue"))
    objects = (x for chart in charts for x in run(helm, "template", chart, "--include-crds").ok().objects)
    crds = [each for each in objects if dig(each, "kind") == "CustomResourceDefinition"]
    for each in crds:
        stored = [version for version in each["spec"]["versions"] if version["storage"]]
        cluster.apply(each | {"spec": each["spec"] | {"versions": stored}})
    cluster.install_crds()
    return crds


@contextlib.contextmanager
def running(program, cluster, folder):
    config = {
        "apiVersion": f"config.{GROUP}/v1alpha1",
        "certManagement": {"enable": False},
        "clientConnection": {"qps": 500, "burst": 500},
    }
    with _serving(program, config, cluster, folder) as client:
        cluster.apply(
            webhooks("Mutating", "mutate", client, f"{GROUP}/v1alpha1", "trainjob"),
            webhooks(
                "Validating", "validate", client, f"{GROUP}/v1alpha1", "trainjob", "clustertrainingruntime"
            ),
        )
        yield


@contextlib.contextmanager
def running_jobset(program, cluster, folder):
    config = {"apiVersion": "config.jobset.x-k8s.io/v1alpha1", "internalCertManagement": {"enable": False}}
    config["leaderElection"] = {"leaderElect": False}
    certificates = {"certDir": str(folder / _CERTIFICATES)}
    with _serving(program, config, cluster, folder, certificates) as client:
        cluster.apply(
            webhooks("Mutating", "mutate", client, JOBSET_API, "jobset"),
            webhooks("Validating", "validate", client, JOBSET_API, "jobset"),
        )
        yield


@contextlib.contextmanager
def running_kueue(program, cluster, folder, **settings):
    """`settings` are more of its configuration. Gives the port of its webhooks, and their certificate."""
    # Without a Secret it insists on a certificate in /etc, and it replaces one that it doesn't like.
    _write_certificate(folder / _CERTIFICATES)
    files = [
        f"--from-file={name}.{part}={folder / _CERTIFICATES}/tls.{part}"
        for name in ("ca", "tls")
        for part in ("crt", "key")
    ]
    cluster.kubectl("create", "secret", "generic", "kueue-webhook-server-cert", "-nkube-system", *files).ok()
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "namespace": "kube-system",
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": ["jobset.x-k8s.io/jobset", f"{GROUP}/trainjob"]},
        "waitForPodsReady": {"timeout": "2h"},
        **settings,
    }
    with _serving(program, config, cluster, folder, {"certDir": str(folder / _CERTIFICATES)}) as client:
        mutating = webhooks("Mutating", "mutate", client, f"{GROUP}/v1alpha1", "trainjob")
        cluster.apply({**mutating, "metadata": {"name": "kueue"}})
        yield client


@contextlib.contextmanager
def _serving(program, own_config, cluster, folder, webhook=None):
    """Gives the port of the webhooks, and the certificate that they show."""
    [port] = free_ports(1)
    authority = _write_certificate(folder / _CERTIFICATES)
    config = {
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, **(webhook or {})},
        **own_config,
    }
    (folder / "config.yaml").write_text(dump(config))
    log = folder / "controller.log"
    variables = (f"KUBECONFIG={cluster.kubeconfig}", f"TMPDIR={folder}")
    with background(log, "env", *variables, program, "--config", folder / "config.yaml") as process:

        def ready():
            assert process.poll() is None, log.read_text()[-2000:]
            return all(text in log.read_text() for text in ("Serving webhook server", "Starting workers"))

        wait_for(ready, "the controller")
        yield port, authority


def failed_jobs(folder):
    """The TrainJobs that the log has an error for. A JobSet that is not yet in its cache is none."""
    lines = (folder / "controller.log").read_text().split("\n")[:-1]
    errors = [json.loads(line) for line in lines if '"Reconciler error"' in line]
    return {each["name"] for each in errors if not re.fullmatch(r"JobSet\S+ \S+ not found", each["error"])}


def webhooks(kind, verb, client, api_version, *resources):
    (port, authority), group = client, api_version.partition("/")[0]
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": group},
        "webhooks": [
            {
                "name": f"{resource}.{group}.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {
                    "url": f"https://127.0.0.1:{port}/{verb}-{re.sub('[./]', '-', api_version)}-{resource}",
                    "caBundle": base64.b64encode(authority).decode(),
                },
                "rules": [
                    {
                        "apiGroups": [group],
                        "apiVersions": ["*"],
                        "operations": ["CREATE"],
                        "resources": [f"{resource}s"],
                    }
                ],
            }
            for resource in resources
        ],
    }


def _write_certificate(folder):
    """One that is its own authority, and that Kueue keeps: it has Kueue's names, and months to run."""
    if not folder.exists():
        key = rsa.generate_private_key(65537, 2048)
        name = x509.Name.from_rfc4514_string("CN=trainer")
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        hosts = map(x509.DNSName, ("kueue-ca", "kueue-webhook-service.kube-system.svc"))
        addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *hosts])
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + 365 * day)
        certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        folder.mkdir(parents=True)
        (folder / "tls.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
        )
        (folder / "tls.crt").write_bytes(certificate.public_bytes(pem))
    return (folder / "tls.crt").read_bytes()
