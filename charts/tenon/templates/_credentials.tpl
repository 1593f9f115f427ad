{{/*
Sets .secrets to the data of the Secrets that the chart owns, by name: what the
cluster has already, and new values for the rest. Helm gives all templates the
same root, so the random values are drawn once, and the pods' checksums are of
the very data that goes into the Secrets.
*/}}
{{- define "tenon.loadSecrets" -}}
{{- if not (hasKey . "secrets") }}
  {{- $_ := set . "secrets" dict }}
  {{- if not .Values.credentials.existingSecret }}
    {{- include "tenon.loadTokens" . }}
  {{- end }}
  {{- $named := values .Values.credentials.existingTLSSecrets | compact | len }}
  {{- if eq $named 0 }}
    {{- include "tenon.loadCertificates" . }}
  {{- else if ne $named 4 }}
    {{- fail "the roles' certificates must come from one CA: set all of credentials.existingTLSSecrets.controller, .router, .console and .storage, or none" }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "tenon.loadTokens" -}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace "tenon-credentials").data | default dict }}
{{- $token := get $old "admin-token" | default (print "tenon_operator_" (randAlphaNum 40) | b64enc) }}
{{- $key := get $old "key" | default (randAlphaNum 48 | b64enc) }}
{{- $metrics := get $old "metrics-token" | default (print "tenon_metrics_" (randAlphaNum 40) | b64enc) }}
{{- $_ := set .secrets "tenon-credentials" (dict "admin-token" $token "key" $key "metrics-token" $metrics) }}
{{- end }}

{{/* A role's certificate is issued again if it is missing, or if the CA is not the one that signed it. */}}
{{- define "tenon.loadCertificates" -}}
{{- $days := 3650 }}
{{- $ca := (lookup "v1" "Secret" .Release.Namespace "tenon-ca").data }}
{{- if not $ca }}
  {{- $new := genCAWithKey "Tenon CA" $days (genPrivateKey "ecdsa") }}
  {{- $ca = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
{{- $_ := set .secrets "tenon-ca" $ca }}
{{- $caCert := get $ca "tls.crt" }}
{{- range $role := list "controller" "router" "console" "storage" }}
  {{- $name := printf "tenon-%s-tls" $role }}
  {{- $data := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict }}
  {{- if ne (get $data "ca.crt") $caCert }}
    {{- $host := printf "%s.tenon" $role }}
    {{- $signer := buildCustomCert $caCert (get $ca "tls.key") }}
    {{- $new := genSignedCertWithKey $host nil (list $host) $days $signer (genPrivateKey "ecdsa") }}
    {{- $data = dict "ca.crt" $caCert "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
  {{- end }}
  {{- $_ := set $.secrets $name $data }}
{{- end }}
{{- end }}

{{- define "tenon.tokenSecret" -}}
{{ .Values.credentials.existingSecret | default "tenon-credentials" }}
{{- end }}

{{/*
Is "true" if the Secret of tokens has the key metrics-token. An operator's own Secret may lack it, and a pod that
mounts a missing key never starts. So it counts only if the cluster shows it, or if the ServiceMonitor needs it.
*/}}
{{- define "tenon.hasMetricsToken" -}}
{{- $name := .Values.credentials.existingSecret }}
{{- if $name }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
  {{- if and $data .Values.serviceMonitor.enabled (not (hasKey $data "metrics-token")) }}
    {{- fail (printf "the ServiceMonitor needs the key metrics-token in the Secret %s: tenon_metrics_ and 32 or more random letters" $name) }}
  {{- end }}
  {{- if or .Values.serviceMonitor.enabled (hasKey $data "metrics-token") }}true{{ end }}
{{- else }}true{{ end }}
{{- end }}

{{/* What a role finds in /var/run/tenon, as YAML: the keys of each Secret. Takes root and role. */}}
{{- define "tenon.credentialFiles" -}}
secrets:
  - name: {{ get .root.Values.credentials.existingTLSSecrets .role | default (printf "tenon-%s-tls" .role) | quote }}
    files: [ca.crt, tls.crt, tls.key]
  - name: {{ include "tenon.tokenSecret" .root | quote }}
    files: [admin-token{{ if has .role (list "controller" "router") }}, key{{ end }}{{ if include "tenon.hasMetricsToken" .root }}, metrics-token{{ end }}]
{{- end }}

{{/* Changes when one of those files does: a role reads them at start only. Takes root and role. */}}
{{- define "tenon.credentialChecksum" -}}
{{- include "tenon.loadSecrets" .root }}
{{- $contents := list }}
{{- range (include "tenon.credentialFiles" . | fromYaml).secrets }}
  {{- $data := get $.root.secrets .name | default (lookup "v1" "Secret" $.root.Release.Namespace .name).data | default dict }}
  {{- range .files }}
    {{- $contents = append $contents (get $data .) }}
  {{- end }}
{{- end }}
{{- join "," $contents | sha256sum }}
{{- end }}
