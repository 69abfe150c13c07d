"""Lays the wrapper chart out: Trainer's chart as a subchart, and our releases' objects as plain templates."""

import re
from dataclasses import replace
from typing import Any

from trainstack.bundle.deployers.chart.crds import early_crds
from trainstack.bundle.lock import Lock, archive_name
from trainstack.bundle.model import EXAMPLES, Bundle, Objects, OwnObject
from trainstack.bundle.supply import Supply, open_archive
from trainstack.bundlefile.index import Release, digest_of
from trainstack.bundlefile.roles import TRAINER_CHART, Role, usual_name
from trainstack.documents import Location, TrainstackError, data_root, dump_json, merge
from trainstack.documents.assignments import assign
from trainstack.helm.archives import CHART_FILE
from trainstack.helm.chart import Chart
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.kinds import cluster_scoped
from trainstack.helm.size import stored_bytes
from trainstack.helm.templates.mask import masked_objects
from trainstack.helm.values import enabled_scopes
from trainstack.kube.kinds import is_custom
from trainstack.kube.manifest import Manifest
from trainstack.recipe.model import Options
from trainstack.trainer.constants import GROUP, JOBSET_GROUP, RUNTIME_KINDS, VALIDATION_LABEL
from trainstack.trainer.versions import Behaviour, closest

_KIND = re.compile(rb"""^kind: *["']?(\w+)""", re.MULTILINE)
_ALWAYS_THERE = ("default", "kube-system", "kube-public")
_OLD_TRAINER = (
    "Before Trainer 2.3 no label skips the webhook, so on Helm 4 the first install fails with"
    ' "failed calling webhook". Run the same command again once Trainer is ready.'
)


def single_chart(bundle: Bundle, options: Options, lock: Lock) -> Bundle:
    """A bundle of one release, whose chart is the bundle's root."""
    if external := next((each for each in bundle.index.external if each.role is Role.TRAINER), None):
        return _without_trainer(bundle, options, external)
    trainer = bundle.index.release_for(Role.TRAINER)
    if not (trainer and trainer.chart):
        cause = f"--deployer chart wraps the chart of {TRAINER_CHART}, which this recipe lacks"
        raise TrainstackError(cause, remedy="Use another deployer.")
    supply = Supply(
        options.charts, fresh=lock.forced and bool(options.charts), recheck=False, fresh_flag="--force"
    )
    archive = supply.archive(trainer, lock.entry_for(trainer))
    path = f"charts/{archive_name(trainer)}"
    release = replace(
        trainer,
        name=options.release_name or trainer.name,
        namespace=options.namespace or trainer.namespace,
        path=".",
        values=None,
        archive=path,
        digest=digest_of(archive),
        needs=(),
    )
    chart, values = open_archive(archive, path), bundle.values(trainer)
    metadata = {"appVersion": chart.version, "dependencies": [{"name": chart.name, "version": chart.version}]}
    wrapper = _wrapper(bundle, release, trainer.namespace, metadata, {chart.name: values})
    wrapper = wrapper.with_files({**early_crds(chart, values, release, _kinds(wrapper)), path: archive})
    wrapper = wrapper.with_files({}, *_check_size(wrapper.chart(release, with_objects=True), chart, values))
    skips_webhook = closest(chart.version).has(Behaviour.SKIPS_WEBHOOK_BY_LABEL)
    return wrapper if skips_webhook else wrapper.with_notices(_OLD_TRAINER)


def _without_trainer(bundle: Bundle, options: Options, trainer: Release) -> Bundle:
    """Our objects alone, for a cluster that has Trainer."""
    component = usual_name(Role.RUNTIMES)
    name, namespace = options.release_name or component, options.namespace or trainer.namespace
    if name == trainer.name:
        cause = f"'{name}' is the name of the external Trainer's release, which this chart would replace"
        raise TrainstackError(cause, Location("--release-name"), "Choose another name.")
    release = Release(name, namespace, component, path=".", role=Role.RUNTIMES)
    return _wrapper(bundle, release, trainer.namespace, {}, {})


def _wrapper(
    bundle: Bundle, release: Release, home: str, metadata: dict[str, Any], values: dict[str, Any]
) -> Bundle:
    """The chart's own content. What lay in `home`, Trainer's namespace, follows it, unless jobs run there."""
    omitted = _left_out(bundle)
    carried = [
        replace(each, namespace=release.namespace)
        if each.namespace == home and home not in bundle.index.workload_namespaces
        else each
        for each in bundle.index.releases
        if each.path and each.name not in omitted
    ]
    fixed = _fixed_parts()
    files = {name: content for name, content in fixed.files.items() if name != CHART_FILE}
    objects = {name: held for name, held in bundle.objects.items() if name.startswith(f"{EXAMPLES}/")}
    for each in carried:
        _carry(bundle, each, files, objects)
    namespaces = {each.namespace for each in carried} - {release.namespace, *_ALWAYS_THERE}
    files |= {f"templates/namespace-{name}.yaml": _include("namespace", name) for name in sorted(namespaces)}
    data = {CHART_FILE: fixed.metadata | metadata, "values.yaml": merge(*map(bundle.values, carried), values)}
    folded = Bundle(replace(bundle.index, releases=(release,)), files, objects, data, remarks=bundle.remarks)
    notice = f"This chart leaves out {', '.join(omitted)}. Install what you need of them."
    return folded.with_notices(notice) if omitted else folded


def _left_out(bundle: Bundle) -> list[str]:
    """The other upstream charts, and manifests that belong to them, precede them or need their kinds."""
    releases = bundle.index.releases
    charts = {each.component for each in releases if each.chart and each.role is not Role.TRAINER}
    always_kept = {each.component for each in releases if each.role in (Role.TRAINER, Role.RUNTIMES)}
    omitted: set[str] = set()
    for release in (each for each in releases if each.component not in always_kept):
        followers = [each for each in releases if release.name in each.needs]
        prepares = bool(followers) and all(each.component in charts for each in followers)
        depends = not omitted.isdisjoint(release.needs) and _has_foreign_kinds(bundle, release)
        if release.component in charts or prepares or depends:
            omitted.add(release.name)
    return [each.name for each in releases if each.name in omitted]


def _has_foreign_kinds(bundle: Bundle, release: Release) -> bool:
    texts = [each for each in bundle.templates(release).values() if isinstance(each, str)]
    masked = [each for text in texts for each in masked_objects(text, "")[0]]
    objects = (*bundle.manifests(release), *masked)
    return any(is_custom(each) and each.group not in (GROUP, JOBSET_GROUP) for each in objects)


def _fixed_parts() -> Chart:
    """Not `load_chart`: the files must be the same wherever the package was installed from."""
    folder = data_root() / "charts" / "single"
    names = (CHART_FILE, ".helmignore", "templates/_trainstack.tpl")
    return Chart({name: (folder / name).read_bytes() for name in names}, str(folder))


def _carry(bundle: Bundle, release: Release, files: dict[str, bytes], objects: dict[str, Objects]) -> None:
    """Adds a release's templates. Objects are adjusted here, and a Go template's by Helm."""
    folder = f"{release.path}/templates"
    helpers = {f"{folder}/{name}": content for name, content in bundle.below(folder, bundle.files).items()}
    for path, held in (helpers | bundle.templates(release)).items():
        own = release.name + path.removeprefix(folder)
        if isinstance(held, bytes):
            files[f"templates/{own}"] = held
        elif isinstance(held, str):
            files[f"files/{own}"] = held.encode()
            files[f"templates/{own}"] = _include("carry", f"files/{own}", release.name, release.namespace)
        else:
            objects[f"templates/{own}"] = tuple(_adjusted(each, release.namespace) for each in held)


def _adjusted(held: OwnObject, namespace: str) -> OwnObject:
    data, manifest = held.data, Manifest(held.data, "", held.locate)
    if not manifest.namespace and manifest.kind not in cluster_scoped(()):
        data = assign(data, ("metadata", "namespace"), namespace)
    if manifest.kind in RUNTIME_KINDS:
        data = assign(data, ("metadata", "labels", VALIDATION_LABEL), "disabled")
    return held if data is held.data else replace(held, data=data)


def _kinds(wrapper: Bundle) -> set[str]:
    """Those of its objects, and those that its Go templates name."""
    objects = wrapper.below("templates", wrapper.objects).values()
    named = {kind.decode() for text in wrapper.files.values() for kind in _KIND.findall(text)}
    return named | {each.data.get("kind", "") for held in objects for each in held}


def _include(helper: str, *arguments: str) -> bytes:
    quoted = " ".join(dump_json(each).strip() for each in arguments)
    return f'{{{{ include "trainstack.{helper}" (list . {quoted}) }}}}\n'.encode()


def _check_size(wrapper: Chart, trainer: Chart, values: dict[str, Any]) -> list[str]:
    """Without helm, the templates' sources stand for their output. Trainer's CRDs are most of both."""
    charts = [*(scope.chart for scope in enabled_scopes(trainer, values)), wrapper]
    sources = [each.text(name) for each in charts for name in each.object_templates()]
    share = stored_bytes(wrapper, {}, sources) / SECRET_BYTES
    cause = f"the release would take about {share:.0%} of the 1 MiB that Helm can store"
    remedy = "Name fewer workload namespaces, or use another deployer."
    if share >= 1:
        raise TrainstackError(cause, remedy=remedy)
    return [f"{cause[0].upper()}{cause[1:]}. {remedy}"] if share >= NEARLY_FULL else []
