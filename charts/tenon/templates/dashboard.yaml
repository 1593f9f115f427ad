{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict .Values.dashboard.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  tenon.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
