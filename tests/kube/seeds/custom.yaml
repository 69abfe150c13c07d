# A CRD with every kind of keyword, then valid objects of it, which the property test mutates.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sweeps.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: sweeps, kind: Sweep}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations:
            - {rule: "!self.metadata.name.startsWith('a')", message: must not start with a}
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 30}}}
            status: {type: object, properties: {done: {type: integer, minimum: 0, default: 0}}}
            spec:
              type: object
              required: [trials]
              x-kubernetes-validations:
                - rule: self.parallel <= self.trials
                  messageExpression: "self.trials == 2 ? 'at most two at once' : 'at most one for each trial'"
                  fieldPath: .parallel
                - {rule: "!has(self.dry__dash__run) || self.__namespace__ != 'a'"}
                - {rule: self.trials >= oldSelf.trials}
                - {rule: "oldSelf.hasValue() || self.trials != 100", optionalOldSelf: true}
                - {rule: "self.?note.orValue('') != 'auto'"}
              properties:
                trials: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 600, multipleOf: 2}
                parallel: {type: integer, default: 2}
                rate: {type: number, x-kubernetes-validations: [{rule: self * 2.0 < 100.0}]}
                dry-run: {type: boolean}
                namespace: {type: string, pattern: '^[[:lower:]]\pL*$'}
                note: {type: string, nullable: true, default: none}
                goal: {type: string, enum: [min, max], default: min}
                start:
                  type: string
                  format: date-time
                  x-kubernetes-validations: [{rule: "self > timestamp('2020-01-01T00:00:00Z')"}]
                every:
                  type: string
                  format: duration
                  pattern: ^[0-9hms]+$
                  x-kubernetes-validations: [{rule: "self < duration('2h')"}]
                key: {type: string, format: byte}
                address: {type: string, format: ipv4}
                link: {type: string, format: uri}
                size: {x-kubernetes-int-or-string: true}
                tags: {type: array, x-kubernetes-list-type: set, maxItems: 3, items: {type: string}}
                weights: {type: object, maxProperties: 2, additionalProperties: {type: integer, default: 1}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object}}}
                inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                source:
                  type: object
                  default: {path: /data}
                  properties: {path: {type: string}, bucket: {type: string}, depth: {type: integer, default: 1}}
                  oneOf: [{required: [path]}, {required: [bucket]}]
                  not: {required: [path], properties: {path: {enum: [a]}}}
                  allOf: [{properties: {depth: {maximum: 8}}}]
                  anyOf: [{properties: {depth: {minimum: 1}}}, {required: [bucket]}]
                ports:
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  x-kubernetes-validations: [{rule: "self.all(p, p.port != 8)"}]
                  items:
                    type: object
                    required: [port]
                    properties: {port: {type: integer}, protocol: {type: string, default: TCP}}
---
apiVersion: example.com/v1
kind: Sweep
metadata: {name: small}
spec: {trials: 2}
---
apiVersion: example.com/v1
kind: Sweep
metadata: {name: large, labels: {team: vision}}
spec:
  trials: 8
  parallel: 4
  rate: 1
  dry-run: true
  namespace: team
  note: null
  start: 2030-01-31T12:00:00Z
  every: 1h30m
  key: YQ==
  address: 10.0.0.1
  link: https://example.com/a
  size: 10%
  tags: [a, b]
  weights: {a: 2}
  free: {any: {thing: [1]}, known: {}}
  inner: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}
  source: {bucket: b, depth: 0}
  ports: [{port: 1}, {port: 1, protocol: UDP}]
status: {done: 1}
