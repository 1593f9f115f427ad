apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-plans
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
data:
  plans.yaml: |
    {{- dict "plans" (.Values.plans | default dict) | toYaml | nindent 4 }}
---
# The controller fills this one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-plans-last-good
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
