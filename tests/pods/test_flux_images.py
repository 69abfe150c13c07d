"""The view, which is built on Debian 12, in job images of other releases."""

import re

from pods.images import catalog
from pods.test_flux import exit_codes, flux_job


def submit(training, suite, script, **trainer):
    training.install()
    name = f"local.invalid/debian:{suite}"
    training.use_image(name, catalog.other_debian(suite))
    return training.submit(flux_job(training, script, image=name, **trainer))


def test_flux_runs_in_an_image_with_a_newer_glibc(training):
    script = """
        set -e
        . /etc/os-release
        python=$(env -i /mnt/flux/run/bin/flux python -I -c 'import ctypes, ssl; print("runs")')
        libraries=${LD_LIBRARY_PATH%:/mnt/flux/run/for-pmi} # Only some views need that folder.
        echo "rank $RANK on $VERSION_ID with $PYTHONHOME and ${libraries#*:}: Python $python"
    """
    env = [{"name": "PYTHONHOME", "value": "/conda"}, {"name": "LD_LIBRARY_PATH", "value": "/cuda"}]
    job = submit(training, "trixie", script, env=env)
    assert (job.wait(), job.restarts(), exit_codes(job)) == ("Complete", 0, [0, 0]), job.report()
    assert sorted(re.findall(r"^rank .*", job.logs(), re.M)) == [
        f"rank {rank} on 13 with /conda and /cuda: Python runs" for rank in range(2)
    ]


def test_an_image_with_an_older_glibc_fails_with_the_remedy(training):
    job = submit(training, "bullseye", "true")
    assert (job.wait(), job.restarts()) == ("Failed", 0), job.report()
    # The first pod to fail may end the other before its container has started.
    ends = [pod["status"]["containerStatuses"][0]["state"].get("terminated", {}) for pod in job.pods()]
    assert 2 in [end.get("exitCode") for end in ends], job.report()
    assert set(re.findall(r"^flux-launch: error: (.*)", job.logs(), re.M)) == {
        "Flux can't run in this image (Debian GNU/Linux 11 (bullseye)): "
        "it has glibc 2.31, and the view needs glibc 2.36. "
        "Use an image based on a newer OS with glibc, or a runtime whose viewImage fits: "
        "flux-view-ubuntu:tag-focal"
    }
