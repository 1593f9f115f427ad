{{- if .Values.ingress.enabled }}
{{- $ingress := .Values.ingress }}
{{- $hosts := $ingress.hosts }}
{{- if $ingress.wildcard }}
{{- $hosts = append $hosts (printf "*.%s" .Values.domain) | uniq }}
{{- end }}
{{- if not (or $hosts $ingress.consoleHost) }}
{{- fail "the Ingress has no host: set ingress.hosts, or ingress.wildcard=true" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- with $ingress.consoleHost }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: tenon-console, port: {name: http}}
    {{- end }}
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: router, port: {name: http}}
    {{- end }}
{{- end }}
