{{- /*
docs/operator/operate.md says what to do about each alert. Only the leading controller
counts tenants and instances, and the others export zeros, hence the sums.
*/}}
{{- if .Values.prometheusRule.enabled }}
{{- $volume := printf "{namespace=%q, persistentvolumeclaim=%q}" .Release.Namespace (include "tenon.claim" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict .Values.prometheusRule.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: tenon
      rules:
        - alert: TenonRouterDown
          expr: absent(up{job="tenon", container="router"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No router is up, so no function can be called.
        - alert: TenonNoLeader
          expr: absent(tenon_controller_leader == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No controller leads, so there are no cold starts, builds or new tenants.
        - alert: TenonRouterDisconnected
          expr: tenon_router_connected == 0 and on () sum(tenon_controller_leader) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: A router cannot reach the leading controller, so it serves warm calls only.
        - alert: TenonMissingPermissions
          expr: tenon_missing_permissions > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: A role lacks a permission, and is not ready. `tenon doctor` prints the fix.
        - alert: TenonStorageDown
          expr: absent(up{job="tenon", container="storage"} == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Storage is down, so uploads and builds fail, and archives that are not cached cannot start.
        - alert: TenonStorageFilling
          expr: kubelet_volume_stats_available_bytes{{ $volume }} / kubelet_volume_stats_capacity_bytes{{ $volume }} < 0.15
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Less than 15% of the storage volume is free.
        - alert: TenonTenantsFailed
          expr: sum(tenon_tenants{phase="failed"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A tenant is in the phase failed. `tenon tenants --phase failed` says why.
        - alert: TenonInstancesNearLimit
          expr: sum(tenon_instances) > 0.9 * {{ int .Values.functions.maxInstances }}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over 90% of functions.maxInstances are in use.
        - alert: TenonStandbyPoolEmpty
          expr: sum by (runtime) (tenon_standby_instances) == 0 and sum by (runtime) (tenon_standby_target_instances) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A standby pool has no ready pod, so first calls wait for their tenants' own. `tenon doctor` says why.
        {{- if include "tenon.workers" . }}
        - alert: TenonWorkersFailing
          expr: sum by (language) (tenon_workers{state="failing"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A worker cannot start, be reached or isolate instances. `tenon doctor` says why.
        - alert: TenonWorkersAtLimit
          expr: max by (language) (tenon_workers_demand_ratio) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A language needs more workers than workers.max allows.
        - alert: TenonWorkersBypassed
          expr: sum by (language) (rate(tenon_workers_fallbacks_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Starts keep finding no worker with room, and wait for pods instead.
        {{- end }}
        - alert: TenonCallsUnavailable
          expr: sum(rate(tenon_calls_total{code="503"}[5m])) / sum(rate(tenon_calls_total[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over 5% of calls are answered with 503.
        - alert: TenonColdStartsFailing
          expr: sum(rate(tenon_cold_start_errors_total[10m])) > sum(rate(tenon_cold_start_seconds_count[10m]))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: More cold starts fail than succeed.
        - alert: TenonCallsWaiting
          expr: histogram_quantile(0.9, sum by (le) (rate(tenon_queue_wait_seconds_bucket[5m]))) > 10
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A tenth of the calls that find no free instance wait over 10 s.
        - alert: TenonPlansRefused
          expr: max(tenon_plans_refused) == 1
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: The plans are bad, and earlier ones are in force. `tenon plans` gives the line.
        - alert: TenonHookDown
          expr: tenon_hook_backlog > 0 unless on (hook) increase(tenon_hook_attempts_total{outcome="delivered"}[15m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A billing hook takes no events. They wait for it.
        - alert: TenonHookEventsParked
          expr: tenon_hook_parked_events > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A billing hook has rejected events. `tenon hooks parked` lists them.
        - alert: TenonDiskFull
          expr: tenon_disk_full == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Storage's volume is too full for archives and logs.
        - alert: TenonUsageStuck
          expr: tenon_usage_waiting == 1 or tenon_usage_stalled == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Usage is not being stored, or not being added up.
        - alert: TenonUsageFilling
          expr: tenon_usage_fullness{of="totals"} > 0.8
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 80% of the room for usage is taken.
        - alert: TenonUsageLost
          expr: increase(tenon_usage_dropped_calls_total[1h]) > 0 or increase(tenon_hook_lost_events_total[1h]) > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: Usage or billing events were dropped.
{{- end }}
