{{- /*
The CRDs are templates, not files in crds/, because Helm never upgrades those.
They are kept on uninstall: deleting one would delete every tenant's objects.
*/}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $metadata := dict
  "labels" (include "tenon.labels" $ | fromYaml)
  "annotations" (dict "helm.sh/resource-policy" "keep")
}}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
