"""The default deployer: scripts that call helm once per release, and a helmfile."""

import shlex
from typing import Any

from trainstack.bundle.deployers import Steps
from trainstack.bundle.deployers.helm.scripts import (
    chart_arguments,
    install_script,
    must_be_ready,
    uninstall_script,
)
from trainstack.bundle.deployers.readme import readme
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.roles import Role
from trainstack.documents import dump

_INSTRUCTIONS = """
## Install

`./install.sh` installs or upgrades everything. It needs helm and kubectl. `helmfile sync` installs the same
releases, and so do these commands, but neither guards an upgrade between Trainer versions.

{commands}

On Helm 4, add `--server-side=false` to each command (for helmfile, `--sync-args=--server-side=false`).
Without it, an upgrade conflicts with the certificates that controllers write. If a command fails with
"failed calling webhook", run it again.

If an install was cut short, run `./install.sh` again.

## Uninstall

{removal}
"""
_REMOVAL = "`./uninstall.sh` removes every release."
_TRAINER_REMOVAL = """\
`./uninstall.sh` removes every release but Kubeflow Trainer. **`--with-trainer` removes that too, and with
Trainer 2.3.0 every TrainJob and runtime.** After a `helm uninstall` of Trainer, `./install.sh` repairs it.
"""


def deploy(bundle: Bundle) -> Bundle:
    index = bundle.index
    commands = "\n".join(f"    {_command(index, release)}" for release in index.releases)
    removal = _TRAINER_REMOVAL if index.release_for(Role.TRAINER) else _REMOVAL
    files = {
        "install.sh": install_script(bundle).encode(),
        "uninstall.sh": uninstall_script(index).encode(),
        "helmfile.yaml": dump(_helmfile(index)).encode(),
        "README.md": readme(bundle, _INSTRUCTIONS.format(commands=commands, removal=removal)),
    }
    return bundle.with_files(files)


def _command(index: BundleIndex, release: Release) -> str:
    place = f"--namespace {shlex.quote(release.namespace)} --create-namespace"
    place += " --take-ownership" if release.takes_over else ""
    wait = " --wait" if must_be_ready(index, release) else ""
    values = f" --values ./{shlex.quote(release.values)}" if release.values else ""
    chart = chart_arguments(release, ".")
    return f"helm upgrade --install {shlex.quote(release.name)} {chart}{values} {place}{wait}"


def _helmfile(index: BundleIndex) -> dict[str, Any]:
    repositories = [
        {"name": each.name, "url": each.repo} for each in index.releases if each.repo and not each.archive
    ]
    return {
        **({"repositories": repositories} if repositories else {}),
        "helmDefaults": {"createNamespace": True, "timeout": 600},
        "releases": [_helmfile_release(index, release) for release in index.releases],
    }


def _helmfile_release(index: BundleIndex, release: Release) -> dict[str, Any]:
    local = release.path or release.archive
    upstream = f"{release.name}/{release.chart}" if release.repo else release.chart
    fields = {
        "name": release.name,
        "namespace": release.namespace,
        "chart": f"./{local}" if local else upstream,
        "version": None if local else release.version,
        "values": [release.values] if release.values else None,
        "needs": [f"{each.namespace}/{each.name}" for each in index.releases if each.name in release.needs],
        "wait": must_be_ready(index, release),
        "takeOwnership": release.takes_over,
        # `helmfile apply` would otherwise fail on kinds that an earlier release defines.
        "disableValidationOnInstall": bool(release.needs),
    }
    return {key: value for key, value in fields.items() if value}


STEPS = Steps(deploy)
