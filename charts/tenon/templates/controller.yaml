{{- $functions := .Values.functions }}
{{- $args := dict
  "storage-addr" (printf "storagesvc.%s.svc:8443" .Release.Namespace)
  "stream-addr" (printf "storagesvc.%s.svc:4222" .Release.Namespace)
  "router-addr" (printf "tenon-router-calls.%s.svc:8443" .Release.Namespace)
  "router-service" (printf "router.%s.svc" .Release.Namespace)
  "domain" .Values.domain
  "removal-strategy" .Values.tenants.removalStrategy
  "accept-enabled-label" .Values.tenants.acceptEnabledLabel
  "pool-idle" $functions.poolIdle
  "max-instances" (int $functions.maxInstances)
  "instance-memory" $functions.memory
  "max-instance-memory" $functions.maxMemory
  "instance-cpu" $functions.cpu
  "instance-disk" $functions.disk
  "agent-image" (include "tenon.image" .)
  "python-image" .Values.runtimes.python.image
  "nodejs-image" .Values.runtimes.nodejs.image
  "go-image" .Values.runtimes.go.image
  "php-image" .Values.runtimes.php.image
  "composer-image" .Values.runtimes.php.composerImage
  "ruby-image" .Values.runtimes.ruby.image
  "build-timeout" .Values.builds.timeout
  "builtin-for-fission-images" .Values.runtimes.forFissionImages
  "image-pull-policy" $functions.imagePullPolicy
  "image-pull-secrets" (join "," $functions.imagePullSecrets)
  "runtime-class" $functions.runtimeClassName
  "dns-cidrs" (join "," $functions.dnsCIDRs)
  "function-series" (include "tenon.functionSeries" .)
  "ingress-class" .Values.ingress.className
  "console-host" .Values.ingress.consoleHost
  "usage-retention" .Values.billing.usageRetention
}}
{{- with include "tenon.standbyMax" . }}
{{- $least := hasKey $.Values.standby "min" | ternary $.Values.standby.min (min 2 (int .)) | int }}
{{- if gt $least (int .) }}
{{- fail (printf "standby.min is %d, above standby.max; lower it to %s or less" $least .) }}
{{- end }}
{{- $_ := set $args "standby-min" (toString $least) }}
{{- $_ = set $args "standby-max" . }}
{{- end }}
{{- if include "tenon.workers" . }}
{{- with .Values.workers }}
{{- $args = merge $args (dict
  "workers" "true" "workers-min" (toString (int .min)) "workers-max" (toString (int .max))
  "workers-languages" (join "," .languages) "workers-idle" .idle "worker-memory" .resources.limits.memory
) }}
{{- end }}
{{- end }}
{{- $hookSecret := "" }}
{{- with .Values.billing.hookURLs }}
{{- $hookSecret = required "billing.hookURLs needs billing.existingSecret, a Secret whose key secret signs the events" $.Values.billing.existingSecret }}
{{- $_ := set $args "hook-url" . }}
{{- $_ = set $args "hook-secret-file" "/var/run/hooks/secret" }}
{{- end }}
{{- $kafkaSecret := "" }}
{{- with .Values.kafka }}
{{- $_ := set $args "kafka-brokers" (.brokers | default "") }}
{{- if and .brokers .existingSecret }}
{{- $kafkaSecret = .existingSecret }}
{{- $_ := set $args "kafka-credentials-dir" "/var/run/kafka" }}
{{- end }}
{{- end }}
{{- range $registry, $url := .Values.builds.mirrors }}
{{- $_ := set $args (print $registry "-mirror") $url }}
{{- end }}
{{- $args = merge $args (include "tenon.logArgs" . | fromYaml) }}
{{- include "tenon.deployment" (dict
  "root" . "role" "controller" "args" $args "grace" 30 "nats" true "envFrom" .Values.builds.existingSecret "hooks" $hookSecret "kafka" $kafkaSecret
  "env" (include "tenon.quotaVariables" . | fromYaml)
  "labels" (dict "svc" "executor")
  "ports" (dict "mtls" 8443 "services" 8444)
) }}
---
apiVersion: v1
kind: Service
metadata:
  name: tenon-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  selector:
    {{- include "tenon.selector" "controller" | nindent 4 }}
  ports:
    - {name: mtls, port: 8443, targetPort: 8443}
    - {name: services, port: 8444, targetPort: 8444}
    - {name: admin, port: 9090, targetPort: 9090}
