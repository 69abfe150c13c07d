"""The fields of Kueue's own configuration, in the two versions that Kueue 0.19 reads."""

from functools import cache

from trainstack.documents import FieldPath
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.openapi.node import Node, Schema
from trainstack.kueue.constants import CONFIG_GROUP
from trainstack.trainer.schemas.dsl import BOOL, INT32, INT64, TEXT, list_of, record, ref

CURRENT, OLDER = f"{CONFIG_GROUP}/v1beta2", f"{CONFIG_GROUP}/v1beta1"

DURATIONS: tuple[FieldPath, ...] = (
    *(("waitForPodsReady", name) for name in ("timeout", "recoveryTimeout")),
    *(("leaderElection", name) for name in ("leaseDuration", "renewDeadline", "retryPeriod")),
    *(("multiKueue", name) for name in ("gcInterval", "workerLostTimeout")),
    *(("admissionFairSharing", name) for name in ("usageHalfLifeTime", "usageSamplingInterval")),
    *(
        ("objectRetentionPolicies", "workloads", name)
        for name in ("afterFinished", "afterDeactivatedByKueue")
    ),
)
_DURATION: Schema = {}
"""Each of `DURATIONS` is checked apart, as quotes are no remedy for a number there."""
_NUMBER: Schema = {"type": "number"}
_TEXTS = list_of(TEXT)
_SELECTOR = ref("meta.v1.LabelSelector")


@cache
def root(api_version: str) -> Node:
    is_new = api_version != OLDER
    old_switch = None if is_new else BOOL
    requeuing = record(
        timestamp=TEXT, backoffLimitCount=INT32, backoffBaseSeconds=INT32, backoffMaxSeconds=INT32
    )
    retention = record(afterFinished=_DURATION, afterDeactivatedByKueue=_DURATION)
    visibility = record(clusterQueues=record(maxCount=INT32), updateIntervalSeconds=INT32)
    whole = record(
        **_texts("apiVersion kind namespace"),
        **_of_manager(is_new),
        manageJobsWithoutQueueName=BOOL,
        managedJobsNamespaceSelector=_SELECTOR,
        integrations=record(
            **dict.fromkeys(("frameworks", "externalFrameworks", "labelKeysToCopy"), _TEXTS),
            podOptions=None if is_new else record(namespaceSelector=_SELECTOR, podSelector=_SELECTOR),
        ),
        waitForPodsReady=record(
            enable=old_switch,
            timeout=_DURATION,
            recoveryTimeout=_DURATION,
            blockAdmission=BOOL,
            requeuingStrategy=requeuing,
        ),
        fairSharing=record(enable=old_switch, preemptionStrategies=_TEXTS),
        admissionFairSharing=record(
            usageHalfLifeTime=_DURATION, usageSamplingInterval=_DURATION, resourceWeights=_map_of(_NUMBER)
        ),
        resources=_resources(is_new),
        multiKueue=_multi_kueue(is_new),
        featureGates=_map_of(BOOL),
        objectRetentionPolicies=record(workloads=retention),
        queueVisibility=None if is_new else visibility,
        visibilityServer=record(bindAddress=TEXT, bindPort=INT32) if is_new else None,
    )
    return TYPES.node(whole)


def _texts(names: str) -> dict[str, Schema]:
    return dict.fromkeys(names.split(), TEXT)


def _map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _of_manager(is_new: bool) -> dict[str, Schema]:
    """What concerns the process rather than the jobs."""
    tracking = {"sourceKind": TEXT, "trackedValues": _TEXTS} if is_new else {}
    label = record(**_texts("name sourceLabelKey sourceAnnotationKey"), **tracking)
    return {
        "webhook": record(port=INT64, host=TEXT, certDir=TEXT),
        "health": record(**_texts("healthProbeBindAddress readinessEndpointName livenessEndpointName")),
        "metrics": record(
            bindAddress=TEXT,
            enableClusterQueueResources=BOOL,
            customLabels=list_of(label),
            localQueueMetrics=record(enable=BOOL, localQueueSelector=_SELECTOR),
        ),
        "leaderElection": record(
            leaderElect=BOOL,
            **dict.fromkeys(("leaseDuration", "renewDeadline", "retryPeriod"), _DURATION),
            **_texts("resourceLock resourceName resourceNamespace"),
        ),
        "pprofBindAddress": TEXT,
        "controller": record(groupKindConcurrency=_map_of(INT64), cacheSyncTimeout=INT64),
        "clientConnection": record(qps=_NUMBER, burst=INT32),
        "internalCertManagement": record(enable=BOOL, **_texts("webhookServiceName webhookSecretName")),
        "tls": record(
            minVersion=TEXT, cipherSuites=_TEXTS, curvePreferences=list_of(INT32) if is_new else None
        ),
    }


def _resources(is_new: bool) -> Schema:
    device = record(name=TEXT, driver=TEXT, deviceSelector=record(cel=record(expression=TEXT)))
    sources = list_of(record(counter=device, capacity=device)) if is_new else None
    outputs = _map_of({"format": "quantity"})
    return record(
        quotaCheckStrategy=TEXT if is_new else None,
        excludeResourcePrefixes=_TEXTS,
        transformations=list_of(record(**_texts("input strategy multiplyBy"), outputs=outputs)),
        deviceClassMappings=list_of(record(name=TEXT, deviceClassNames=_TEXTS, sources=sources)),
    )


def _multi_kueue(is_new: bool) -> Schema:
    program = record(
        **_texts("command apiVersion installHint interactiveMode"),
        args=_TEXTS,
        env=list_of(record(name=TEXT, value=TEXT)),
        provideClusterInfo=BOOL,
    )
    providers = list_of(record(name=TEXT, execConfig=program))
    return record(
        gcInterval=_DURATION,
        workerLostTimeout=_DURATION,
        **_texts("origin dispatcherName"),
        externalFrameworks=list_of(record(name=TEXT)),
        clusterProfile=record(accessProviders=providers, credentialsProviders=providers) if is_new else None,
        incrementalDispatcherConfig=record(stepSize=INT32) if is_new else None,
    )
