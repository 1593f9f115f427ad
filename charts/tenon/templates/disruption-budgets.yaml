{{- /* Storage has none: with one replica, a budget would either do nothing or block a drain. */}}
{{- range list "controller" "router" "console" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenon-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenon.selector" . | nindent 6 }}
{{- end }}
