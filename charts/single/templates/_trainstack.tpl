{{/*
The objects of a template that was written for a release of its own: (list ROOT FILE RELEASE NAMESPACE).
They default to that release's namespace, and runtimes skip Trainer's webhook, which isn't serving yet.
*/}}
{{- define "trainstack.carry" }}
{{- $root := index . 0 }}
{{- $namespace := index . 3 }}
{{- $release := set (set (omit $root.Release "Name" "Namespace") "Name" (index . 2)) "Namespace" $namespace }}
{{- $output := tpl ($root.Files.Get (index . 1)) (set (omit $root "Release") "Release" $release) }}
{{- range regexSplit "(?m)^---.*$" $output -1 }}
{{- with $object := fromYaml . }}
{{- if hasKey $object "Error" }}{{ fail (toString $object.Error) }}{{ end }}
{{- $defaults := dict }}
{{- if not (hasPrefix "Cluster" (toString $object.kind)) }}{{ $_ := set $defaults "namespace" $namespace }}{{ end }}
{{- if hasSuffix "TrainingRuntime" (toString $object.kind) }}
{{- $_ := set $defaults "labels" (dict "trainer.kubeflow.org/webhook-validation" "disabled") }}
{{- end }}
---
{{ toYaml (set $object "metadata" (merge ($object.metadata | default dict) $defaults)) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A namespace that our objects need: (list ROOT NAME). It is made only if it is missing, and is never deleted.
*/}}
{{- define "trainstack.namespace" }}
{{- $release := (index . 0).Release }}
{{- $live := lookup "v1" "Namespace" "" (index . 1) | default dict }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $named := eq (get $owner "meta.helm.sh/release-name") $release.Name }}
{{- if or (not $live) (and $named (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ index . 1 | quote }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
