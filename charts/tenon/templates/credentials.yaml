{{- include "tenon.loadSecrets" . }}
{{- /* No label here changes with the version: Helm 4 refuses to change one that a restore from backup wrote. */}}
{{- $labels := omit (include "tenon.labels" . | fromYaml) "app.kubernetes.io/version" "helm.sh/chart" }}
{{- range $name, $data := .secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    # Function pods and tenants' tokens outlive an uninstall, and depend on these.
    helm.sh/resource-policy: keep
type: {{ hasKey $data "tls.crt" | ternary "kubernetes.io/tls" "Opaque" }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
