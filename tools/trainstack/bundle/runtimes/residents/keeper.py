"""A team's keeper, which writes its jobs' whole logs to one of its volumes."""

import posixpath
from collections.abc import Iterator

from trainstack.bundle.runtimes.fabric import Values
from trainstack.bundle.runtimes.residents import program
from trainstack.bundle.runtimes.residents.program import AS_NOBODY, Program, rule
from trainstack.bundlefile.teams import Team
from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map
from trainstack.resident.names import KEEPER, LOGS_FOLDER

_RULES = (rule("", ["pods"], ["list", "watch"]), rule("", ["pods/log"], ["get"]))
_BORROWED = ("recorder/__init__.py", "recorder/streams.py")
_DECIDE_ACCESS = ("runAsUser", "runAsGroup", "supplementalGroups", "fsGroup", "fsGroupChangePolicy")


def objects(team: Team, values: Values, level: str) -> Iterator[Object]:
    """`values` are those of the runtimes, and `level` is that of Pod Security in the team's namespace."""
    volume = next(each for each in team.volumes if each.name == team.logs)
    folder = posixpath.join(volume.mount["mountPath"], KEEPER)
    keeper = Program(
        "keeper",
        KEEPER,
        team.name,
        flags=["--namespace", team.name, "--folder", folder],
        rules=_RULES,
        settings={**as_map(values.get("recorder")), "resources": values["agent"].get("resources")},
        security=_as_the_jobs(as_map(dig(values, "pod", "securityContext")), level),
        container={"volumeMounts": [{**volume.mount, "name": "logs"}]},
        volumes=[{"name": "logs", "persistentVolumeClaim": {"claimName": volume.claim}}],
        annotations={LOGS_FOLDER: folder},
        borrowed=_BORROWED,
        stays_at_home=True,
    )
    return program.objects(keeper, values)


def _as_the_jobs(shared: Object, level: str) -> Object:
    """It must write where the jobs can. Most images run those as root."""
    given = {key: shared[key] for key in _DECIDE_ACCESS if shared.get(key) is not None}
    if given.get("runAsUser"):
        return {"runAsNonRoot": True, **given}
    if level == "restricted" or shared.get("runAsNonRoot"):
        return {**AS_NOBODY, **given, "runAsUser": AS_NOBODY["runAsUser"]}
    return {"runAsUser": 0, **given}
