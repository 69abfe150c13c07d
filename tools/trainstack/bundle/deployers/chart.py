"""One `helm install`: the bundle's root is a chart, with Trainer's as a subchart and our objects inside."""

import json
import re
from dataclasses import replace

from trainstack.bundle.deployers import Steps
from trainstack.bundle.deployers.readme import with_readme
from trainstack.bundle.lock import Lock, archive_name
from trainstack.bundle.model import Bundle, Objects, OwnObject
from trainstack.bundle.supply import Supply, open_archive
from trainstack.bundlefile.index import Release, digest_of
from trainstack.bundlefile.roles import TRAINER_CHART, WATCHDOG, Role, usual_name
from trainstack.documents import Location, TrainstackError, data_root, dig, format_path, leaves, merge
from trainstack.documents.assignments import assign
from trainstack.documents.reader import parse, read_file
from trainstack.documents.writer import dump, dump_json
from trainstack.helm.archives import CHART_FILE
from trainstack.helm.chart import Chart
from trainstack.helm.constants import NEARLY_FULL, OBJECTS_CHART, SECRET_BYTES
from trainstack.helm.kinds import cluster_scoped
from trainstack.helm.render import TemplateArguments, render
from trainstack.helm.size import stored_bytes
from trainstack.helm.static import dynamic_templates
from trainstack.helm.templates.mask import masked_objects, static_text
from trainstack.helm.values import enabled_scopes
from trainstack.kube.kinds import CRD, defined_kind, is_custom
from trainstack.kube.manifest import Manifest, Object, manifests_of
from trainstack.recipe.model import BundleOptions
from trainstack.resident.names import RECORDER
from trainstack.trainer.constants import GROUP, JOBSET_GROUP, RUNTIME_KINDS, VALIDATION_LABEL
from trainstack.trainer.versions import Behaviour, closest

_NULLS = "Helm 4 ignores the null in {} unless you also pass the chart's values.yaml with --values."
_INSTRUCTIONS = """
## Install

This folder is a Helm chart of Kubeflow Trainer, JobSet, the runtimes and the Flux ConfigMaps, for a cluster
that has its GPU drivers. This installs or upgrades it:

    helm upgrade --install {name} . --namespace {namespace} --create-namespace{values}

On Helm 4, add `--server-side=false`. Without it, an upgrade conflicts with the certificates that the
controllers write, and stops half done.

## What one chart costs

- The release's name and namespace are fixed, because a copy of a CRD names them as its owner. Any others
  fail with "invalid ownership metadata". Choose them with `trainstack bundle --release-name --namespace`.
- `helm uninstall` fails half done, as the policy trainstack-keep-crds keeps Trainer's CRDs and the jobs.
  `trainstack preflight` then prints the step before a new install. To remove those too, delete the policy.
- Coming from Trainer 2.2 needs `--take-ownership` once.
- Trainer's webhook never validates these runtimes. They skip it by a label, as it isn't serving yet.
- Every upgrade, even of one runtime, blanks JobSet's webhook certificate until JobSet writes it again.
- All objects go in at once, so no manifest waits for another.
"""
_WITHOUT_TRAINER = """
## Install

This folder is a Helm chart of the runtimes and the Flux ConfigMaps, for a cluster that has Kubeflow Trainer.
This installs or upgrades it:

    helm upgrade --install {name} . --namespace {namespace} --create-namespace{values}

Never give it the name of the release that holds Trainer: Helm would remove Trainer, and every TrainJob.
"""

_SUBCHART = f"charts/{OBJECTS_CHART}"
"""It holds all that it can, as Helm stores only the output of a subchart, and not its files."""
_COPIED = (".helmignore", "templates/_trainstack.tpl", f"{_SUBCHART}/{CHART_FILE}")

_RENDERED_BYTES = 100
"""What a Go template's output takes beyond its source, such as a random seed. It was measured."""

_KIND = re.compile(rb"""^kind: *["']?(\w+)""", re.MULTILINE)
_ALWAYS_THERE = ("default", "kube-system", "kube-public")
_OLD_TRAINER = (
    "Before Trainer 2.3 no label skips the webhook, so on Helm 4 the first install fails with"
    ' "failed calling webhook". Run the same command again once Trainer is ready.'
)

_COMMENT = re.compile(r"\A\s*\{\{-? ?/\*.*?\*/ ?-?\}\}", re.DOTALL)
_SWITCHED = re.compile(r"\s*\{\{-? if \.Values\.crds\.enabled -?\}\}(.*)\{\{-? end -?\}\}\s*", re.DOTALL)


def deploy(bundle: Bundle) -> Bundle:
    release = bundle.index.releases[0]
    nulls = [
        format_path(path)
        for path, value in leaves(bundle.values(release))
        if release.chart and value is None and path[0] == release.chart_name
    ]
    values = " --values values.yaml" if nulls else ""
    text = _INSTRUCTIONS if release.chart else _WITHOUT_TRAINER
    instructions = text.format(name=release.name, namespace=release.namespace, values=values)
    if nulls:
        bundle = bundle.with_notices(_NULLS.format(", ".join(nulls)))
    return with_readme(bundle, instructions)


def _single_chart(bundle: Bundle, options: BundleOptions, lock: Lock) -> Bundle:
    """A bundle of one release, whose chart is the bundle's root."""
    if external := next((each for each in bundle.index.external if each.role is Role.TRAINER), None):
        return _without_trainer(bundle, options, external)
    trainer = bundle.index.release_for(Role.TRAINER)
    if not (trainer and trainer.chart):
        cause = f"--deployer chart wraps the chart of {TRAINER_CHART}, which this recipe lacks"
        raise TrainstackError(cause, remedy="Use another deployer.")
    fresh = lock.forced and bool(options.charts)
    supply = Supply(options.charts, fresh=fresh, recheck=False, fresh_flag="--force")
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
    kinds = {kind.decode() for text in wrapper.files.values() for kind in _KIND.findall(text)}
    for held in wrapper.below(_SUBCHART, wrapper.objects).values():
        kinds |= {each.data.get("kind", "") for each in held}
    wrapper = wrapper.with_files({**_early_crds(chart, values, release, kinds), path: archive})
    upstream = [scope.chart for scope in enabled_scopes(chart, values)]
    wrapper = wrapper.with_remarks(*_check_size(wrapper, release, upstream))
    skips_webhook = closest(chart.version).has(Behaviour.SKIPS_WEBHOOK_BY_LABEL)
    return wrapper if skips_webhook else wrapper.with_notices(_OLD_TRAINER)


def _without_trainer(bundle: Bundle, options: BundleOptions, trainer: Release) -> Bundle:
    """Our objects alone, for a cluster that has Trainer."""
    component = usual_name(Role.RUNTIMES)
    name, namespace = options.release_name or component, options.namespace or trainer.namespace
    if name == trainer.name:
        cause = f"'{name}' is the name of the external Trainer's release, which this chart would replace"
        raise TrainstackError(cause, Location("--release-name"), "Choose another name.")
    release = Release(name, namespace, component, path=".", role=Role.RUNTIMES)
    wrapper = _wrapper(bundle, release, trainer.namespace, {}, {})
    return wrapper.with_remarks(*_check_size(wrapper, release, []))


def _wrapper(bundle: Bundle, release: Release, home: str, metadata: Object, values: Object) -> Bundle:
    """The chart's own content. What lay in `home`, Trainer's namespace, follows it, unless jobs run there."""
    omitted = _left_out(bundle)
    carried = [
        replace(each, namespace=release.namespace)
        if each.namespace == home and home not in bundle.index.workload_namespaces
        else each
        for each in bundle.index.releases
        if each.path and each.name not in omitted
    ]
    # Not `load_chart`: the files must be the same wherever the package was installed from.
    fixed = data_root() / "charts" / "single"
    files = {name: (fixed / name).read_bytes() for name in _COPIED}
    own = read_file(fixed / CHART_FILE)[0].data
    dependencies = [*metadata.get("dependencies", ()), *own["dependencies"]]
    metadata, objects = own | metadata | {"dependencies": dependencies}, bundle.examples
    for each in carried:
        _carry(bundle, each, files, objects)
    namespaces = {each.namespace for each in carried} - {release.namespace, *_ALWAYS_THERE}
    files |= {f"templates/namespace-{name}.yaml": _include("namespace", name) for name in sorted(namespaces)}
    data = {CHART_FILE: metadata, "values.yaml": merge(*map(bundle.values, carried), values)}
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
            adjusted = tuple(_adjusted(each, release.namespace) for each in held)
            objects[f"{_SUBCHART}/templates/{own}"] = adjusted


def _adjusted(held: OwnObject, namespace: str) -> OwnObject:
    data, manifest = held.data, Manifest(held.data, "", held.locate)
    is_resident = manifest.name in (WATCHDOG, RECORDER)
    if (is_resident or not manifest.namespace) and manifest.kind not in cluster_scoped(()):
        data = assign(data, ("metadata", "namespace"), namespace)
    if is_resident and manifest.kind == "ClusterRoleBinding":
        data = assign(data, ("subjects", 0, "namespace"), namespace)
    if is_resident and manifest.kind == "MutatingWebhookConfiguration":
        for at in range(len(data["webhooks"])):
            data = assign(data, ("webhooks", at, "clientConfig", "service", "namespace"), namespace)
    if manifest.kind in RUNTIME_KINDS:
        data = assign(data, ("metadata", "labels", VALIDATION_LABEL), "disabled")
    return held if data is held.data else replace(held, data=data)


def _include(helper: str, *arguments: str) -> bytes:
    quoted = " ".join(dump_json(each).strip() for each in arguments)
    return f'{{{{ include "trainstack.{helper}" (list . {quoted}) }}}}\n'.encode()


def _check_size(bundle: Bundle, release: Release, upstream: list[Chart]) -> list[str]:
    """Without helm, the templates' sources stand for their output. Trainer's CRDs are most of both.

    An upgrade that replaces the runtimes stores each once more, as a hook. The hooks come first here:
    in the release, they are too far from the runtimes for gzip to find what they share.
    """
    wrapper = bundle.chart(release, with_objects=True)
    charts = [*upstream, *wrapper.own_parts()]
    sources = [each.text(name) for each in charts for name in each.object_templates()]
    sources += map(wrapper.text, wrapper.names("files"))
    runtimes = (each.data for each in bundle.manifests(release) if each.kind in RUNTIME_KINDS)
    hooks = [json.dumps(each, separators=(",", ":")) for each in runtimes]
    rendered = _RENDERED_BYTES * len(dynamic_templates(wrapper))
    share = (stored_bytes(wrapper, {}, [*hooks, *sources]) + rendered) / SECRET_BYTES
    cause = f"the release would take about {share:.0%} of the 1 MiB that Helm can store"
    remedy = "Name only the workload namespaces that run Flux jobs, or use another deployer."
    if share >= 1:
        raise TrainstackError(cause, remedy=remedy)
    return [f"{cause[0].upper()}{cause[1:]}. {remedy}"] if share >= NEARLY_FULL else []


def _early_crds(trainer: Chart, values: Object, release: Release, kinds: set[str]) -> dict[str, bytes]:
    """By file name, copies of Trainer's templated CRDs of these kinds, for the subchart's crds/ folder.

    Helm can't install an object in the same release as the template of its CRD. It installs crds/ first,
    though, and a copy there that is stamped as the release's own is then adopted by Trainer's template.
    The copy must be whole, as Helm 3 changes nothing in what it adopts.
    """
    stamp = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {
            "meta.helm.sh/release-name": release.name,
            "meta.helm.sh/release-namespace": release.namespace,
        },
    }
    return {
        f"{_SUBCHART}/crds/{crd.name}.yaml": dump(merge(crd.data, {"metadata": stamp})).encode()
        for text in _crd_outputs(trainer, values, release)
        for document in parse(text, trainer.label)
        for crd in manifests_of(document, trainer.label)
        if crd.kind == CRD and defined_kind(crd)[1] in kinds and "/" not in crd.name
    }


def _crd_outputs(trainer: Chart, values: Object, release: Release) -> list[str]:
    """Trainer's CRD templates are plain files behind one switch, so helm is needed only for other charts."""
    enabled = dig(enabled_scopes(trainer, values)[0].values, "crds", "enabled")
    plain = []
    for name in trainer.object_templates():
        if CRD in (source := _COMMENT.sub("", trainer.text(name))):
            switched = _SWITCHED.fullmatch(source)
            text = static_text(switched[1] if switched else source)
            plain.append("" if switched and text and not enabled else text)
    if None not in plain:
        return [text for text in plain if text]
    rendering = render(trainer, TemplateArguments(release.name, release.namespace, values=(dump(values),)))
    if rendering.error:
        raise TrainstackError(f"Helm can't render Trainer's chart: {rendering.error}")
    return [text for _, text in rendering.outputs if CRD in text]


STEPS = Steps(deploy, arrange=_single_chart)
