{{- if .Values.networkPolicy.enabled }}
{{- /* The role that may call each role's port 8443. The router has a public port instead. */}}
{{- range $role, $caller := dict "router" "" "controller" "router" "storage" "controller" }}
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
    {{- if $caller }}
    - ports: [{port: 8443, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "tenon.selector" $caller | nindent 14 }}
    {{- else }}
    - ports: [{port: 8888, protocol: TCP}]
    {{- end }}
    - ports: [{port: 9090, protocol: TCP}]
      from:
        - namespaceSelector:
            {{- toYaml $.Values.networkPolicy.adminNamespaceSelector | nindent 12 }}
          podSelector:
            matchExpressions:
              - {key: tenon.dev/instance, operator: DoesNotExist}
{{- end }}
{{- end }}
