"""The schemas that we write for Trainer's and JobSet's kinds.

verdict = schema_set(DEFAULT).check(document.data)
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

from trainstack.documents import FieldPath, dig
from trainstack.kube.custom import CustomKind, Operator
from trainstack.kube.manifest import Object
from trainstack.kube.openapi.node import Node, Schema
from trainstack.kube.schemas import SchemaSet
from trainstack.trainer import constants
from trainstack.trainer.jobset.children import with_defaults
from trainstack.trainer.schemas import definitions, dsl
from trainstack.trainer.versions import DEFAULT, VERSIONS, Behaviour, TrainerVersion


def schema_set(version: TrainerVersion = DEFAULT, crds: Iterable[Object] = ()) -> SchemaSet:
    """The kinds of a cluster that has this version of Trainer, with its webhooks, and these CRDs."""
    return SchemaSet(crds, _operator(version))


@cache
def kinds(version: TrainerVersion) -> dict[str, dict[str, CustomKind]]:
    """By API version and kind. No schema is built before an object needs it."""
    runtime = partial(_schema, definitions.runtime, version)
    train_job = partial(_schema, definitions.train_job, version)
    own = {
        constants.TRAIN_JOB: CustomKind(train_job, namespaced=True, has_status=True),
        constants.NAMESPACED_RUNTIME: CustomKind(runtime, namespaced=True),
        constants.CLUSTER_RUNTIME: CustomKind(runtime, namespaced=False),
    }
    if version.has(Behaviour.HAS_OPTIMIZATION_JOB):
        reason = "no schema for OptimizationJob is built in; name its CRD with --crds"
        own["OptimizationJob"] = CustomKind(lambda: reason, namespaced=True)
    job_set = CustomKind(partial(_schema, definitions.job_set, version), namespaced=True, has_status=True)
    return {constants.TRAINER_API: own, constants.JOBSET_API: {"JobSet": job_set}}


def skips_webhook(data: Object, version: TrainerVersion) -> bool:
    """Whether the object is a runtime whose label turns its webhook off."""
    opts_out = dig(data, "metadata", "labels", constants.VALIDATION_LABEL) == "disabled"
    is_runtime = data.get("kind") in constants.RUNTIME_KINDS
    return opts_out and is_runtime and version.has(Behaviour.SKIPS_WEBHOOK_BY_LABEL)


def _operator(version: TrainerVersion) -> Operator:
    undescribed = f"Trainer {version} may have this field, but our schema doesn't, so it is left out"
    return Operator(
        kinds(version),
        keywords={constants.GROUP: "kubeflow", constants.JOBSET_GROUP: "jobset"},
        decodes=lambda data: not skips_webhook(data, version),
        rewrites=_is_rewritten,
        defaults=lambda data: with_defaults(data) if data["apiVersion"] == constants.JOBSET_API else data,
        hint=partial(_in_other_versions, version),
        undescribed=undescribed if version.has(Behaviour.HAS_UNDESCRIBED_FIELDS) else "",
    )


@cache
def _schema(define: Callable[[TrainerVersion], Schema], version: TrainerVersion) -> Node:
    return dsl.embedded_types(version).node(define(version))


def _is_rewritten(data: Object) -> bool:
    """Whether a webhook fills something in, such as a patch's time, and so writes the whole object anew."""
    if data["apiVersion"] == constants.JOBSET_API:
        return with_defaults(data) != data
    patches = dig(data, "spec", "runtimePatches")
    return isinstance(patches, list) and any(dig(patch, "time") is None for patch in patches)


def _in_other_versions(version: TrainerVersion, data: Object, path: FieldPath) -> str | None:
    """A remedy for an unknown field or kind, if other versions of Trainer have it."""
    having = [other for other in VERSIONS if _has_field(other, data, path)]
    if not having or version in having:
        return None
    is_newer = having[0] > version
    since = f"came with Trainer {having[0]}" if is_newer else f"was removed after Trainer {having[-1]}"
    return f"It {since}, and this check is for {version} (see --trainer-version)."


def _has_field(version: TrainerVersion, data: Object, path: FieldPath) -> bool:
    known = kinds(version).get(data["apiVersion"], {}).get(data["kind"])
    if path == ("kind",):
        return known is not None
    parent = known.node.at(path[:-1]) if known and isinstance(known.node, Node) else None
    return parent is not None and path[-1] in parent.fields
