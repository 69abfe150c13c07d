"""A bundle's README: what it holds, around the deployer's own instructions."""

from trainstack.bundle.model import EXAMPLES, Bundle
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.teams import Team
from trainstack.documents.markdown import code, escape
from trainstack.recipe.layers import describe

_TRY_IT = """## Try it

`examples/` has a TrainJob for each runtime.

    kubectl create -f examples/{example}"""

_TEAMS = """## Teams

{table}

A team's name is its namespace. No uninstall deletes a namespace, a claim or a volume."""


def _chart(release: Release) -> str:
    return f"{release.chart} {release.version}" if release.chart else release.path or ""


def _teams(teams: tuple[Team, ...]) -> str:
    rows = [
        (
            each.name,
            str(each.gpus),
            "all that are idle" if each.borrow is None else str(each.borrow),
            ", ".join(f"{name} {amount}" for name, amount in each.quota.items()),
            ", ".join(map(code, (*each.groups, *each.users))),
            ", ".join(code(volume.mount["mountPath"]) for volume in each.volumes),
        )
        for each in teams
    ]
    head = ("Team", "GPUs", "May borrow", "Other quota", "Members", "Volumes")
    lines = [f"| {' | '.join(row)} |" for row in (head, ("---",) * len(head), *rows)]
    return _TEAMS.format(table="\n".join(lines))


def readme(bundle: Bundle, instructions: str) -> bytes:
    index = bundle.index
    rows = [f"| {each.name} | {each.namespace} | {code(_chart(each))} |" for each in index.releases]
    examples = sorted([*bundle.below(EXAMPLES, bundle.files), *bundle.below(EXAMPLES, bundle.objects)])
    needs = ["- " + code(f"{each['name']} {each['value']}") for each in index.constraints]
    external = [f"- {each.name} {each.version or ''}".rstrip() for each in index.external]
    sections = [
        "# trainstack bundle",
        f"For {code(describe(index.criteria) or 'any cluster')}. "
        "Don't edit it: change the recipe, and run `trainstack bundle` again.",
        "\n".join(["| Release | Namespace | Chart |", "|---|---|---|", *rows]),
        _teams(index.teams) if index.teams else "",
        "\n".join(["## Notices\n", *(f"- {escape(each)}" for each in index.notices)])
        if index.notices
        else "",
        "\n".join(["## The cluster needs\n", *needs, "\n`trainstack preflight .` checks these."])
        if needs
        else "",
        "\n".join(
            ["## External\n", "The cluster must have these. The bundle leaves them alone.\n", *external]
        )
        if external
        else "",
        instructions.strip(),
        _TRY_IT.format(example=examples[-1]) if examples else "",
    ]
    return ("\n\n".join(filter(None, sections)) + "\n").encode()
