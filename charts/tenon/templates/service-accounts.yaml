{{- range list "controller" "router" "storage" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenon-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ . }}
automountServiceAccountToken: {{ ne . "storage" }}
{{- end }}
