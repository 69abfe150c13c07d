"""A bundle's README: what it holds, around the deployer's own instructions."""

from trainstack.bundle.model import EXAMPLES, Bundle
from trainstack.bundlefile.teams import Team
from trainstack.documents.markdown import code, escape
from trainstack.recipe.layers import describe

_NEEDS = "## The cluster needs\n\n{}\n\n`trainstack preflight .` checks these."
_EXTERNAL = "## External\n\nThe cluster must have these. The bundle leaves them alone.\n\n{}"
_TRY_IT = """## Try it

`examples/` has a TrainJob for each runtime.

    kubectl create -f examples/{example}"""

_TEAMS = """## Teams

{table}

A team's name is its namespace. No uninstall deletes a namespace, a claim or a volume."""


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


def with_readme(bundle: Bundle, instructions: str) -> Bundle:
    index = bundle.index
    releases = ["| Release | Namespace | Chart |", "|---|---|---|"]
    for release in index.releases:
        chart = f"{release.chart} {release.version}" if release.chart else release.path or ""
        releases.append(f"| {release.name} | {release.namespace} | {code(chart)} |")
    examples = sorted([*bundle.below(EXAMPLES, bundle.files), *bundle.below(EXAMPLES, bundle.objects)])
    sections = [
        "# trainstack bundle",
        f"For {code(describe(index.criteria) or 'any cluster')}. "
        "Don't edit it: change the recipe, and run `trainstack bundle` again.",
        "\n".join(releases),
        _teams(index.teams) if index.teams else "",
        _listing("## Notices\n\n{}", [escape(each) for each in index.notices]),
        _listing(_NEEDS, [code(f"{each['name']} {each['value']}") for each in index.constraints]),
        _listing(_EXTERNAL, [f"{each.name} {each.version or ''}".rstrip() for each in index.external]),
        instructions.strip(),
        _TRY_IT.format(example=examples[-1]) if examples else "",
    ]
    return bundle.with_files({"README.md": ("\n\n".join(filter(None, sections)) + "\n").encode()})


def _listing(section: str, items: list[str]) -> str:
    return section.format("\n".join(f"- {each}" for each in items)) if items else ""
