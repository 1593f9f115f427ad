{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: tenon-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that lacks a permission is not ready, and its metrics say so.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tenon
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict .Values.serviceMonitor.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  # The alerts and the dashboard look for job="tenon".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "tenon.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: admin
      path: /metrics
      # Without a token, the series that name tenants and functions are left out.
      authorization:
        type: Bearer
        credentials: {name: {{ include "tenon.tokenSecret" . | quote }}, key: metrics-token}
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
