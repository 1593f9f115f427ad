{{- $router := .Values.router }}
{{- $args := dict
  "controller-addr" (printf "tenon-controller.%s.svc:8443" .Release.Namespace)
  "stream-addr" (printf "storagesvc.%s.svc:4222" .Release.Namespace)
  "domain" .Values.domain
  "router-url" (include "tenon.routerURL" .)
  "max-body" $router.maxBody
  "queue-depth" (int $router.queueDepth)
  "trusted-namespaces" (join "," $router.trustedNamespaces)
  "trusted-proxies" (join "," $router.trustedProxies)
  "max-connections" ($router.maxConnections | default 10000 | int)
  "client-timeout" ($router.clientTimeout | default "")
  "function-series" (include "tenon.functionSeries" .)
  "workers" (include "tenon.workers" .)
  "identity-config" "/etc/tenon/identity.yaml"
  "shutdown-delay" (printf "%ds" (int $router.shutdownDelaySeconds))
  "shutdown-grace" (printf "%ds" (int $router.shutdownGraceSeconds))
}}
{{- $env := include "tenon.quotaVariables" . | fromYaml }}
{{- $loginSecret := "" }}
{{- with .Values.authentication }}
{{- if .enabled }}
{{- $loginSecret = required "authentication.enabled needs authentication.existingSecret, with AUTH_PASSWORD and JWT_SIGNING_KEY" .existingSecret }}
{{- $args = merge $args (dict "auth-login" "true" "auth-path" .authUriPath "auth-issuer" .jwtIssuer "auth-expiry" (printf "%ds" (int .jwtExpiryTime))) }}
{{- $_ := set $env "AUTH_USERNAME" .authUsername }}
{{- end }}
{{- end }}
{{- $traceSecret := "" }}
{{- with .Values.openTelemetry }}
{{- if .otlpCollectorEndpoint }}
{{- $traceSecret = .existingSecret }}
{{- $env = merge $env (dict
  "OTEL_EXPORTER_OTLP_ENDPOINT" .otlpCollectorEndpoint
  "OTEL_EXPORTER_OTLP_PROTOCOL" (.otlpProtocol | default "grpc")
  "OTEL_TRACES_SAMPLER" (.tracesSampler | default "parentbased_traceidratio")
  "OTEL_TRACES_SAMPLER_ARG" (hasKey . "tracesSamplingRate" | ternary .tracesSamplingRate "0.1" | toString)
) }}
{{- if and (hasKey . "otlpInsecure") (not .otlpInsecure) }}
{{- $_ := set $env "OTEL_EXPORTER_OTLP_INSECURE" "false" }}
{{- end }}
{{- end }}
{{- end }}
{{- $identity := toYaml .Values.console.identity }}
{{- include "tenon.deployment" (dict
  "root" . "role" "router" "args" $args "nats" true "env" $env "envFrom" (list $loginSecret $traceSecret) "config" $identity
  "grace" (add (mul 4 $router.shutdownDelaySeconds) $router.shutdownGraceSeconds 10)
  "labels" (dict "svc" "router" "application" "fission-router")
  "ports" (dict "http" 8888 "mtls" 8443)
) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-router
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: router
data:
  identity.yaml: |
    {{- $identity | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: router
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: router
  {{- with $router.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $router.service.type }}
  selector:
    {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    - name: http
      port: 80
      targetPort: 8888
      {{- with $router.service.nodePort }}
      {{- if eq $router.service.type "ClusterIP" }}
      {{- fail "router.service.nodePort needs router.service.type NodePort or LoadBalancer" }}
      {{- end }}
      nodePort: {{ int . }}
      {{- end }}
---
# For port-forwarding only: 8889 is bound to the pod's loopback. The fission CLI
# finds this Service by its label, and needs the target port as a number.
apiVersion: v1
kind: Service
metadata:
  name: tenon-router-forward
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: router
    application: fission-router
spec:
  clusterIP: None
  selector:
    {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    - {name: forward, port: 8889, targetPort: 8889}
---
# For the console and the controller. It is apart from the Service router, which may be exposed.
apiVersion: v1
kind: Service
metadata:
  name: tenon-router-calls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: router
spec:
  selector:
    {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    - {name: mtls, port: 8443, targetPort: 8443}
