"""The default deployer: scripts that call helm once per release, and a helmfile.

`install.sh` and `uninstall.sh` are fixed shell functions, filled with a quoted line per release.
"""

import re
import shlex
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from trainstack.bundle.deployers import Steps
from trainstack.bundle.deployers.readme import with_readme
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.roles import Role
from trainstack.trainer import upgrades
from trainstack.trainer.constants import RUNTIME_KINDS
from trainstack.trainer.upgrades import CRD_NAMES, HANDOVER, TrainerChart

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

_RUNTIME = re.compile(rb"""^kind: *["']?(Cluster)?TrainingRuntime""", re.MULTILINE)


def deploy(bundle: Bundle) -> Bundle:
    index = bundle.index
    commands = "\n".join(f"    {_command(index, release)}" for release in index.releases)
    removal = _TRAINER_REMOVAL if index.release_for(Role.TRAINER) else _REMOVAL
    scripts = {"install.sh": _install(bundle).encode(), "uninstall.sh": _uninstall(index).encode()}
    bundle = bundle.with_files(scripts).with_data({"helmfile.yaml": _helmfile(index)})
    return with_readme(bundle, _INSTRUCTIONS.format(commands=commands, removal=removal))


def _command(index: BundleIndex, release: Release) -> str:
    place = f"--namespace {shlex.quote(release.namespace)} --create-namespace"
    place += " --take-ownership" if release.takes_over else ""
    wait = " --wait" if _must_be_ready(index, release) else ""
    values = f" --values ./{shlex.quote(release.values)}" if release.values else ""
    chart = _chart_arguments(release, ".")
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
        "wait": _must_be_ready(index, release),
        "takeOwnership": release.takes_over,
        # `helmfile apply` would otherwise fail on kinds that an earlier release defines.
        "disableValidationOnInstall": bool(release.needs),
    }
    return {key: value for key, value in fields.items() if value}


class _Script(Template):
    """A placeholder is written `#@name`. To the shell that is a comment, so shellcheck can read it."""

    delimiter = "#@"


def _must_be_ready(index: BundleIndex, release: Release) -> bool:
    """Whether the install waits for the release's pods: Trainer's, and those that a later release needs."""
    if release.path is not None:
        return False
    return release.role is Role.TRAINER or any(release.name in each.needs for each in index.releases)


def _chart_arguments(release: Release, root: str) -> str:
    """Helm's arguments for the chart, quoted. `root` is shell text for the bundle's folder."""
    if local := release.path or release.archive:
        return f"{root}/{shlex.quote(local)}"
    repo = ["--repo", release.repo] if release.repo else []
    return shlex.join([release.chart or "", *repo, "--version", release.version or ""])


def _install(bundle: Bundle) -> str:
    """Everything that can refuse the install comes before the first change."""
    index = bundle.index
    checks = [
        shlex.join(["check_archive", each.archive, each.digest.removeprefix("sha256:")])
        for each in index.releases
        if each.archive and each.digest
    ]
    names = ["lock.sh", "revisions.sh", "runtimes.sh", "stuck.sh"]
    names += ["vendored.sh"] if checks else []
    names += ["teams.sh"] if index.teams else []
    checks.append("lock")
    if with_runtimes := [each for each in index.releases if _may_have_runtimes(bundle, each)]:
        names.append("queued-jobs.sh")
        checks.append("find_queued_jobs")
        checks += [f"check_queued_jobs {_local(each)}" for each in with_runtimes]
        checks.append("refuse_if_objections")
    functions = [_fill(name) for name in names]
    steps = []
    for release in index.releases:
        place = shlex.join([release.name, release.namespace])
        chart = " ".join([shlex.quote(release.values or ""), _chart_arguments(release, '"$here"')])
        if release.role is Role.TRAINER and release.chart:
            trainer = TrainerChart.of(release.version or "", bundle.values(release))
            functions.append(_trainer_functions(trainer))
            checks.append(f"check_trainer {place}")
            steps.append(f"prepare_trainer {place} {chart}")
        if release.takes_over and index.teams:
            checks.append(f"check_namespaces {_local(release)}")
            steps.append(f"adopt_namespaces {place} {shlex.join(each.name for each in index.teams)}")
        if release.role is Role.TEAMS and index.teams and not index.release_for(Role.SHARED_QUEUE):
            steps.append(shlex.join(["free_queues", *index.workload_namespaces]))
        steps.append(f"release {place} {chart}" + (" --wait" if _must_be_ready(index, release) else ""))
    checks += [shlex.join(["recover", each.name, each.namespace]) for each in index.releases]
    if index.runtimes:
        runtimes = f"kube get clustertrainingruntimes.trainer.kubeflow.org {shlex.join(index.runtimes)}"
        steps.append(f'{runtimes} ||\n  die "a runtime is missing after the install"')
    steps.append(shlex.join(["note_others", *(each.name for each in index.external)]))
    return _fill("install.sh", functions="\n".join(functions), steps="\n".join([*checks, *steps]))


def _may_have_runtimes(bundle: Bundle, release: Release) -> bool:
    """Whether one of our charts has runtimes, or had some that this bundle drops."""
    if not release.path:
        return False
    texts, objects = bundle.below(release.path, bundle.files), bundle.below(release.path, bundle.objects)
    return (
        release.role in (Role.RUNTIMES, Role.TEAM_RUNTIMES)
        or any(each.data.get("kind") in RUNTIME_KINDS for held in objects.values() for each in held)
        or any(map(_RUNTIME.search, texts.values()))
    )


def _local(release: Release) -> str:
    """The name, namespace and chart of a release of ours, as shell words."""
    return " ".join([shlex.join([release.name, release.namespace]), _chart_arguments(release, '"$here"')])


def _uninstall(index: BundleIndex) -> str:
    steps = ["lift runtimes"] if index.release_for(Role.RUNTIMES) else []
    steps += ["if $with_trainer; then lift crds; fi"] if index.release_for(Role.TRAINER) else []
    steps += [
        shlex.join(["remove_trainer" if each.role is Role.TRAINER else "remove", each.name, each.namespace])
        for each in reversed(index.releases)
    ]
    return _fill("uninstall.sh", steps="\n".join(steps))


@cache
def _trainer_functions(new: TrainerChart) -> str:
    """The script learns what is installed only when it runs, so it gets the hazards of each possibility."""
    *listed, later = upgrades.series_up_to(new)
    cases = [f"none/none) trainer_hazards={shlex.quote(' '.join(upgrades.leftover_hazards(new)))} ;;"]
    for pattern, series in [*((str(each), each) for each in listed), ("*", later)]:
        for owner in ("helm", "none"):
            found = upgrades.hazards(TrainerChart(str(series), owns_crds=owner == "helm"), new)
            cases.append(f"{pattern}/{owner}) trainer_hazards={shlex.quote(' '.join(found))} ;;")
    return _fill(
        "trainer-upgrade.sh", cases="\n    ".join(cases), handover=str(HANDOVER), crds="\n  ".join(CRD_NAMES)
    )


def _fill(name: str, **parts: str) -> str:
    return _script(name).substitute(parts)


@cache
def _script(name: str) -> _Script:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return _Script(text.removeprefix("# shellcheck shell=bash\n"))


STEPS = Steps(deploy)
