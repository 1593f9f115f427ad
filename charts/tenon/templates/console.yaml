{{- $console := .Values.console }}
{{- $ns := .Release.Namespace }}
{{- $identity := toYaml $console.identity }}
{{- $args := merge (include "tenon.logArgs" . | fromYaml) (dict
  "router-addr" (printf "tenon-router-calls.%s.svc:8443" $ns)
  "controller-addr" (printf "tenon-controller.%s.svc:8444" $ns)
  "storage-addr" (printf "storagesvc.%s.svc:8443" $ns)
  "stream-addr" (printf "storagesvc.%s.svc:4222" $ns)
  "identity-config" "/etc/tenon/identity.yaml"
  "demo-logins" (toString $console.demoLogins)
  "router-url" (include "tenon.routerURL" .)
  "trusted-proxies" (join "," .Values.router.trustedProxies)
  "workers" (include "tenon.workers" .)
  "domain" .Values.domain
  "max-instance-memory" .Values.functions.maxMemory
  "shutdown-delay" (printf "%ds" (int .Values.router.shutdownDelaySeconds))
  "shutdown-grace" (printf "%ds" (int .Values.router.shutdownGraceSeconds))
) }}
{{- include "tenon.deployment" (dict
  "root" . "role" "console" "args" $args "env" (include "tenon.quotaVariables" . | fromYaml) "nats" true "config" $identity "envFrom" $console.existingSecret
  "grace" (add (mul 4 .Values.router.shutdownDelaySeconds) .Values.router.shutdownGraceSeconds 10)
  "labels" (dict "svc" "console")
  "ports" (dict "http" 8080)
) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-console
  namespace: {{ quote $ns }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
data:
  identity.yaml: |
    {{- $identity | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: tenon-console
  namespace: {{ quote $ns }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
spec:
  selector:
    {{- include "tenon.selector" "console" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: 8080}
