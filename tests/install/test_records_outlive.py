"""The recorder's CRDs and its certificate, through upgrades, rollbacks and uninstalls."""

import json

import pytest

from trainstack.resident.names import API, RECORDER

pytestmark = pytest.mark.install

RELEASE = ("training-runtimes", "--namespace=kubeflow-system")
OFF = "--set=runtimes:recorder.enabled=false"
WEBHOOKS = ("mutatingwebhookconfiguration", RECORDER)


def add_record(bench):
    """Gives a function that tells whether the record is still there."""
    bench.cluster.install_crds()
    bench.cluster.apply({"apiVersion": API, "kind": "JobRecord", "metadata": {"name": "a"}, "spec": {"a": 1}})
    made = bench.cluster.get("jobrecord", "a")
    return lambda: bench.cluster.get("jobrecord", "a") == made


def chart(bench, *flags):
    return next(bench.bundle(*flags).glob("*-training-runtimes"))


def test_nothing_deletes_the_records_and_the_next_install_takes_them_up(bench):
    bench.install(OFF).ok()
    bench.install().ok()
    is_kept = add_record(bench)
    bench.run("helm", "rollback", *RELEASE).ok()
    assert (bench.cluster.get(*WEBHOOKS), is_kept()) == (None, True)
    bench.install().ok()
    bench.install(OFF).ok()
    assert (bench.cluster.get(*WEBHOOKS), is_kept()) == (None, True)
    # Helm can't roll back to a revision with an object that it has kept since.
    assert (bench.run("helm", "rollback", *RELEASE).code, is_kept()) == (1, True)
    bench.install().ok()
    told = bench.install("--set=runtimes:enabled=false").ok().err
    assert "If nothing needs it, run `helm uninstall training-runtimes --namespace kubeflow-system`" in told
    bench.run(bench.bundle() / "uninstall.sh", "--with-trainer").ok()
    assert (bench.check("preflight"), is_kept()) == ({}, True)
    bench.install().ok()
    assert (bench.check("status"), is_kept()) == ({}, True)


def test_preflight_says_how_to_give_the_crds_to_another_release(bench):
    bench.install().ok()
    is_kept = add_record(bench)
    bench.run(bench.bundle() / "uninstall.sh").ok()
    crds = [f"crd/{each}.trainstack.io" for each in ("jobrecords", "joblogs")]
    bench.cluster.kubectl("annotate", crds[0], "--overwrite", "meta.helm.sh/release-name=earlier").ok()
    bench.cluster.kubectl("annotate", crds[1], "meta.helm.sh/release-name-").ok()
    bench.cluster.kubectl("label", crds[1], "app.kubernetes.io/managed-by-").ok()
    advice = bench.check("preflight")
    assert list(advice) == ["collision training-runtimes"]
    bench.follow(advice["collision training-runtimes"])
    assert bench.check("preflight") == {}
    bench.install().ok()
    assert is_kept()


def test_an_upgrade_leaves_the_certificate_to_the_recorder(bench):
    """Helm 4 by itself applies on the server, and install.sh doesn't."""

    def certificate():
        return bench.cluster.get(*WEBHOOKS)["webhooks"][0]["clientConfig"]["caBundle"]

    changed = "--set=runtimes:recorder.days=7"
    bench.install().ok()
    bench.run("helm", "uninstall", *RELEASE).ok()
    bench.run("helm", "install", *RELEASE, chart(bench, changed)).ok()
    hook = {"name": "submitter.recorder.trainstack.io", "clientConfig": {"caBundle": "b25l"}}
    bench.cluster.kubectl("patch", *WEBHOOKS, "--patch", json.dumps({"webhooks": [hook]})).ok()
    bench.run("helm", "upgrade", *RELEASE, chart(bench)).ok()
    assert certificate() == "b25l"
    assert (bench.check("status"), bench.check("status", status="warn")) == ({}, {})
    bench.install(changed).ok()
    assert certificate() == "b25l"
