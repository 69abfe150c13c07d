"""Kueue 0.19.2's feature gates: their defaults, and which need which."""

from collections.abc import Mapping

from trainstack.documents import did_you_mean
from trainstack.kube.native.field import Field
from trainstack.kube.violations import SchemaRule, shown

_ON = """
    AdmissionFairSharing AdmissionGatedBy AssignQueueLabelsForPods CleanupProvisioningRequestsOnEviction
    DeferRayServiceFinalizationForRedisCleanup ElasticJobsViaWorkloadSlices FairSharingPreemptWithinNominal
    FairSharingPrioritizeNonBorrowing FinishOrphanedWorkloads FlavorFungibility
    FlavorFungibilityPreserveScanProgress HierarchicalCohorts KueueDRAIntegration
    KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices
    KueueDRARejectWorkloadsWhenDRADisabled LWSImmutableGroupSize LocalQueueMetrics
    ManagedJobsNamespaceSelectorAlwaysRespected MetricForWorkloadCreationLatency MetricsForCohorts
    MultiKueue MultiKueueAdaptersForCustomJobs MultiKueueIncrementalDispatcherConfig
    MultiKueueIncrementalDispatcherRespectConfigOrder MultiKueueRedoAdmissionOnEvictionInWorker
    MultiKueueRemoteSpecSync MultiKueueWaitForWorkloadAdmitted ObjectRetentionPolicies PartialAdmission
    PodIntegrationValidateGroupOwner PrioritySortingWithinCohort PropagateBatchJobLabelsToWorkload
    QuotaCheckStrategy ReclaimablePods RemoveFinalizersWithStrictPatch SchedulingEquivalenceHashing
    SkipAncestorCheckForDeletedWorkloads SkipFinalizersForPodsSuspendedByParent
    SkipReassignmentForPodOwnedWorkloads TASAssignmentsEncodingByHostnamePrefix TASCacheNodeMatchResults
    TASCachingRemainingResources TASFailedNodeReplacement TASFailedNodeReplacementFailFast
    TASHandleOverlappingFlavors TASMultiLayerTopology TASProfileMixed
    TASRecomputeAssignmentWithinSchedulingCycle TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination
    TASValidateWorkloadSliceSize TLSOptions TopologyAwareScheduling ValidateRayAndSparkJobUpdates
    VectorizedResourceRequests VisibilityOnDemand WorkloadIdentifierAnnotations
    WorkloadValidateResourcesAreNonNegative WorkloadValidationForPodSetMetadata
"""
_OFF = """
    ConcurrentAdmission CustomMetricLabels DisableWaitForPodsReady ElasticJobsViaWorkloadSlicesWithTAS
    FailureRecoveryPolicy FastQuotaReleaseInPodIntegration KueueDRAIntegrationConsumableCapacity
    MultiKueueAllowInsecureKubeconfigs MultiKueueClusterProfile MultiKueueKubeConfigPathValidation
    MultiKueueManagerQuotaAutomation MultiKueueOrchestratedPreemption PrioritizePreemptorWorkloads
    PriorityBoost RecomputeAssignmentUponPreemptionTargetsOverlap RejectUpdatesToCQWithInvalidOnFlavors
    SchedulerLibraryIntegration SchedulerLongRequeueInterval SchedulerTimestampPreemptionBuffer
    ShortWorkloadNames SparkApplicationIntegration TASBalancedPlacement TASCacheTopologyTree
    TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred
    UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability WorkloadPriorityClassDefaulting
    WorkloadRequestUseMergePatch
"""
_LOCKED = """
    DynamicResourceAllocation HierarchicalCohorts ManagedJobsNamespaceSelectorAlwaysRespected
    MultiKueueAllowInsecureKubeconfigs MultiKueueRedoAdmissionOnEvictionInWorker
    MultiKueueWaitForWorkloadAdmitted ObjectRetentionPolicies PropagateBatchJobLabelsToWorkload
    SkipFinalizersForPodsSuspendedByParent
"""
_OF_KUBERNETES = """
    APIResponseCompression APIServerTracing ClientsAllowCBOR ClientsPreferCBOR InOrderInformers WatchList
    WatchListClient
"""
"""Kueue takes all of Kubernetes' gates too. These bear on its client or its server."""
_WHOLESALE = ("AllAlpha", "AllBeta")

DEFAULTS = {
    **dict.fromkeys((*_ON.split(), "DynamicResourceAllocation"), True),
    **dict.fromkeys(_OFF.split(), False),
}
TOPOLOGY, DEVICES = "TopologyAwareScheduling", "KueueDRAIntegration"
_NEEDED_BY = {
    TOPOLOGY: """
        ElasticJobsViaWorkloadSlicesWithTAS TASBalancedPlacement TASFailedNodeReplacement
        TASFailedNodeReplacementFailFast TASHandleOverlappingFlavors TASMultiLayerTopology TASProfileMixed
        TASRecomputeAssignmentWithinSchedulingCycle TASReplaceNodeDueToNotReadyOverFixedTime
        TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination TASRespectNodeAffinityPreferred
    """,
    "TASFailedNodeReplacement": """
        TASFailedNodeReplacementFailFast TASReplaceNodeDueToNotReadyOverFixedTime
        TASReplaceNodeOnPodTermination
    """,
    DEVICES: """
        KueueDRAIntegrationConsumableCapacity KueueDRAIntegrationExtendedResource
        KueueDRAIntegrationPartitionableDevices
    """,
    "ElasticJobsViaWorkloadSlices": "ElasticJobsViaWorkloadSlicesWithTAS",
    "UnadmittedWorkloadsObservability": "UnadmittedWorkloadsExplicitStatus",
}
NAMES = frozenset((*DEFAULTS, *_OF_KUBERNETES.split(), *_WHOLESALE))


def check_gates(given: Field, gates: Mapping[str, bool]) -> None:
    """`given` is a map of gates, and `gates` are all that are in force."""
    for gate in given:
        if gate.key not in NAMES:
            remedy = did_you_mean(gate.key, NAMES) or "Remove it."
            gate.fail(SchemaRule.UNKNOWN_FIELD, f"There is no feature gate {shown(gate.key)}. {remedy}")
        elif gate.key in _LOCKED.split() and gate.value != DEFAULTS[gate.key]:
            gate.conflict("can no longer be changed. Remove it.")
    for needed, users in () if given.each(*_WHOLESALE) else _NEEDED_BY.items():
        if not gates[needed] and (left_on := [each for each in users.split() if gates[each]]):
            culprit = given.each(needed, *left_on)[0]
            message = f"With {needed} off, {', '.join(left_on)} must be off too. Change one side."
            culprit.fail(SchemaRule.INCONSISTENT_FIELDS, message)
