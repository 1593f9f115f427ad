{{- range list "controller" "router" "console" "storage" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenon-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ . }}
  {{- with and (eq . "storage") $.Values.storage.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
