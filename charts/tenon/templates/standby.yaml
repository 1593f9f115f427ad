{{- if include "tenon.standbyMax" . }}
{{- $namespace := include "tenon.standbyNamespace" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: standby
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fission-fetcher
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: standby
automountServiceAccountToken: false
---
# Closes every pod here. The controller's policy tenon-instances opens what a function needs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon-standby
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: standby
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
{{- end }}
