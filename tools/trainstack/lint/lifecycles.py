"""The lifecycle model of each release, which `hook/` and `release/` share."""

from trainstack.helm.lifecycle import Lifecycle
from trainstack.lint.model import Release, Run


def lifecycles(run: Run) -> dict[Release, Lifecycle]:
    return {
        release: Lifecycle(release.manifests + release.beside, loose=not release.by_helm)
        for release in run.releases
    }
