{{/* A cluster has one install, so names are fixed and no selector holds the release's name. */}}

{{- define "tenon.labels" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{/* Selects the pods of the role that is passed in. */}}
{{- define "tenon.selector" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "tenon.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "tenon.claim" -}}
{{ .Values.storage.persistence.existingClaim | default "tenon-storage" }}
{{- end }}

{{- define "tenon.logArgs" -}}
logs-per-tenant: {{ .Values.logs.perTenant | quote }}
logs-total: {{ .Values.logs.total | quote }}
logs-retention: {{ .Values.logs.retention | quote }}
{{- end }}

{{/* The variables that set the plan standard, as YAML. */}}
{{- define "tenon.quotaVariables" }}
{{- range $value, $variable := dict
  "functions" "QUOTA_FUNCTIONS" "packages" "QUOTA_PACKAGES" "httpTriggers" "QUOTA_HTTPTRIGGERS" "pods" "QUOTA_PODS"
  "requestsCPU" "QUOTA_REQ_CPU" "limitsCPU" "QUOTA_LIM_CPU" "requestsMemory" "QUOTA_REQ_MEM" "limitsMemory" "QUOTA_LIM_MEM"
  "archiveSize" "QUOTA_ARCHIVE_SIZE" "unpackedSize" "QUOTA_UNPACKED_SIZE" "archiveFiles" "QUOTA_ARCHIVE_FILES"
}}
{{- with get $.Values.console.quotas $value }}
{{ $variable }}: {{ kindIs "string" . | ternary . (toJson .) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Values that are reused from an earlier release lack this one. */}}
{{- define "tenon.functionSeries" -}}
{{- with .Values.metrics }}{{ int .functionSeries }}{{ end }}
{{- end }}

{{/* Blank if there is no standby pool, as with values that are reused from a release that had none. */}}
{{- define "tenon.standbyMax" -}}
{{- with .Values.standby }}{{ with int .max }}{{ . }}{{ end }}{{ end }}
{{- end }}

{{/* The roles derive the same name. */}}
{{- define "tenon.standbyNamespace" -}}
{{ trunc 55 .Release.Namespace }}-standby
{{- end }}

{{/* Where the public reaches the router: console.routerURL, or else HTTPS if the Ingress has a certificate for the domain. */}}
{{- define "tenon.routerURL" -}}
{{- $url := .Values.console.routerURL }}
{{- if and (not $url) .Values.ingress.enabled .Values.ingress.wildcard }}
{{- range .Values.ingress.tls }}
{{- if has (printf "*.%s" $.Values.domain) (.hosts | default list) }}
{{- $url = printf "https://{namespace}.%s" $.Values.domain }}
{{- end }}
{{- end }}
{{- end }}
{{- $url }}
{{- end }}
