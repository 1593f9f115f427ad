{{- include "tenon.loadSecrets" . }}
{{- range $name, $data := .secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
  annotations:
    # Function pods and tenants' tokens outlive an uninstall, and depend on these.
    helm.sh/resource-policy: keep
type: {{ hasKey $data "tls.crt" | ternary "kubernetes.io/tls" "Opaque" }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
