"""Configurations of Kueue, and seeded changes of them."""

import copy
import random

from trainstack.documents import dig, dump, parse
from trainstack.kueue.configuration.feature_gates import DEFAULTS
from trainstack.kueue.configuration.fit import Surroundings
from trainstack.kueue.configuration.review import KNOWN_VERSION, review

_SHARED = """\
kind: Configuration
namespace: kueue-system
webhook: {port: 9443, host: 0.0.0.0}
health: {healthProbeBindAddress: ":8081", livenessEndpointName: /healthz, readinessEndpointName: /readyz}
leaderElection: {leaderElect: false, leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s, resourceName: a}
controller: {groupKindConcurrency: {Pod: 5}, cacheSyncTimeout: 120000000000}
clientConnection: {qps: 50.5, burst: 100}
internalCertManagement: {webhookServiceName: kueue-webhook-service, webhookSecretName: kueue.cert}
manageJobsWithoutQueueName: false
managedJobsNamespaceSelector:
  matchLabels: {team: "yes"}
  matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kueue-system]}]
admissionFairSharing: {usageHalfLifeTime: 168h, usageSamplingInterval: 5m, resourceWeights: {cpu: 0.5}}
objectRetentionPolicies: {workloads: {afterFinished: 1h, afterDeactivatedByKueue: 0s}}
featureGates: {PartialAdmission: true}
"""
CURRENT = f"""{_SHARED}\
apiVersion: config.kueue.x-k8s.io/v1beta2
metrics:
  enableClusterQueueResources: true
  localQueueMetrics: {{enable: true, localQueueSelector: {{matchLabels: {{a: b}}}}}}
  customLabels:
    - {{name: team, sourceLabelKey: a.io/team}}
    - {{name: kind, sourceAnnotationKey: kind, sourceKind: Workload, trackedValues: [a, b]}}
tls: {{minVersion: VersionTLS12, cipherSuites: [TLS_RSA_WITH_AES_128_GCM_SHA256], curvePreferences: [23, 29]}}
visibilityServer: {{bindAddress: 0.0.0.0, bindPort: 8082}}
integrations: {{frameworks: [batch/job, pod], externalFrameworks: [Foo.v1.example.com], labelKeysToCopy: [a]}}
waitForPodsReady:
  timeout: 2h
  recoveryTimeout: 1h30m
  blockAdmission: true
  requeuingStrategy:
    {{timestamp: Creation, backoffLimitCount: 3, backoffBaseSeconds: 60, backoffMaxSeconds: 90}}
fairSharing: {{preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}}
resources:
  quotaCheckStrategy: IgnoreUndeclared
  excludeResourcePrefixes: []
  transformations: [{{input: a.io/b, strategy: Replace, multiplyBy: cpu, outputs: {{a.io/c: 2Gi}}}}]
  deviceClassMappings:
    - {{name: a.io/link, deviceClassNames: [link.a.io, other.a.io]}}
    - name: a.io/memory
      deviceClassNames: [gpu.a.io]
      sources:
        - counter: {{name: memory, driver: gpu.a.io, deviceSelector: {{cel: {{expression: "true"}}}}}}
multiKueue:
  gcInterval: 1m
  workerLostTimeout: 15m
  origin: east
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {{stepSize: 2}}
  externalFrameworks: [{{name: Bar.v1.example.com}}]
  clusterProfile:
    accessProviders:
      - name: a
        execConfig:
          {{command: a, apiVersion: v1, interactiveMode: Never, args: [a], env: [{{name: A, value: b}}]}}
"""
OLDER = f"""{_SHARED}\
apiVersion: config.kueue.x-k8s.io/v1beta1
metrics: {{bindAddress: ":8443", customLabels: [{{name: team}}]}}
tls: {{minVersion: VersionTLS13, cipherSuites: []}}
integrations: {{frameworks: [ray.io/rayjob], podOptions: {{podSelector: {{matchLabels: {{a: b}}}}}}}}
queueVisibility: {{clusterQueues: {{maxCount: 5}}, updateIntervalSeconds: 5}}
waitForPodsReady:
  {{enable: true, timeout: 5m, requeuingStrategy: {{timestamp: Eviction, backoffLimitCount: 1}}}}
fairSharing: {{enable: true, preemptionStrategies: [LessThanInitialShare]}}
resources:
  {{excludeResourcePrefixes: [a.io], deviceClassMappings: [{{name: a.io/b, deviceClassNames: [b.a.io]}}]}}
multiKueue: {{gcInterval: 1m, origin: east}}
"""
_VALUES = (
    None,
    "",
    "word",
    "Two words",
    "-5m",
    "2d",
    "0s",
    0,
    -1,
    70000,
    2**40,
    1.5,
    True,
    False,
    [],
    {},
    ["a"],
)


def paths_in(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


def mutations(count, seed=1):
    """The texts themselves, then each with a field replaced, removed, misspelt, moved or repeated."""
    chance, seeds = random.Random(seed), [parse(each, "text")[0].data for each in (CURRENT, OLDER)]
    yield from map(dump, seeds)
    for _ in range(count):
        config = copy.deepcopy(chance.choices(seeds, (3, 1))[0])
        *above, key = chance.choice([each for each in paths_in(config) if "expression" not in each])
        owner, change = dig(config, *above), chance.randrange(10)
        if change < 5:
            owner[key] = copy.deepcopy(chance.choice(_VALUES))
        elif change == 5:
            config["featureGates"] = {each: not DEFAULTS[each] for each in chance.sample(sorted(DEFAULTS), 3)}
        elif change == 6:
            del owner[key]
        elif isinstance(owner, list):
            owner.append(copy.deepcopy(owner[key]))
        elif change == 7:
            owner[chance.choice((key[:-1], key.capitalize()))] = owner.pop(key)
        else:
            other = chance.choice(seeds)
            *above, key = chance.choice([x for x in paths_in(other) if all(isinstance(s, str) for s in x)])
            target = dig(config, *above) if change == 8 else config
            if isinstance(target, dict):
                target[key] = copy.deepcopy(dig(other, *above, key))
        yield dump(config)


def reasons_to_exit(text):
    """What we say of a text by itself, less what concerns the chart."""
    values = {"managerConfig": {"controllerManagerConfigYaml": text}}
    found = review(values, KNOWN_VERSION, Surroundings("kueue-system")).violations
    return [each.message for each in found if not each.message.startswith("With ")]
