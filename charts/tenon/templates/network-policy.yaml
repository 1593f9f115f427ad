{{- if .Values.networkPolicy.enabled }}
{{- /* The roles that may reach each role's ports, all of which take mutual TLS. */}}
{{- $callers := dict
  "console" dict
  "router" (dict "8443" (list "controller" "console"))
  "controller" (dict "8443" (list "router") "8444" (list "console"))
  "storage" (dict "8443" (list "controller" "console") "4222" (list "controller" "console" "router"))
}}
{{- range $role, $ports := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  podSelector:
    matchLabels:
      {{- include "tenon.selector" $role | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $roles := $ports }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      from:
        {{- range $roles }}
        - podSelector:
            matchLabels:
              {{- include "tenon.selector" . | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- with get (dict "router" 8888 "console" 8080) $role }}
    - ports: [{port: {{ . }}, protocol: TCP}]
    {{- end }}
    - ports: [{port: 9090, protocol: TCP}]
      from:
        - namespaceSelector:
            {{- toYaml $.Values.networkPolicy.adminNamespaceSelector | nindent 12 }}
          podSelector:
            matchExpressions:
              - {key: tenon.dev/instance, operator: DoesNotExist}
              - {key: tenon.dev/worker, operator: DoesNotExist}
{{- end }}
{{- end }}
