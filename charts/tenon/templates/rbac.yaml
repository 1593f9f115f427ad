{{- /* Generated from internal/base/kube/rbac/table.go by `make generate`. DO NOT EDIT. */}}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:controller
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Finds the tenants.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["list", "watch"]
  # Publishes each tenant's phase as a condition.
  - apiGroups: [""]
    resources: ["namespaces/status"]
    verbs: ["patch"]
  # Follows every tenant's objects with one watch per kind.
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs", "environments", "functions", "httptriggers", "kuberneteswatchtriggers", "messagequeuetriggers", "packages", "timetriggers"]
    verbs: ["list", "watch"]
  # Runs the versions that calls ask for.
  - apiGroups: ["fission.io"]
    resources: ["functionaliases", "functionversions"]
    verbs: ["list", "watch"]
  # Gives each function its variables and memory, and knows when it expires.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["list", "watch"]
  # Notices the keys that a deleted namespace has left to a new one of its name.
  - apiGroups: ["tenon.dev"]
    resources: ["apikeys"]
    verbs: ["list", "watch"]
  # Follows its instances, adopts them after a restart, counts a tenant's pods for its quota, finds the routers and the workers, and notices a tenant with pods of its own.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list", "watch"]
  # Warns in namespaces that are not tenants yet, and where its binding cannot be made.
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create", "patch"]
  # Notices that a trigger's Ingress is changed or gone, and which hosts are the operator's or another application's.
  - apiGroups: ["networking.k8s.io"]
    resources: ["ingresses"]
    verbs: ["list", "watch"]
  # Notices that a tenant's account is gone.
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    resourceNames: ["fission-fetcher", "fission-builder"]
    verbs: ["list", "watch"]
  # Notices that a tenant's policy is changed or gone, or that another would let a suspended tenant out.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["list", "watch"]
  # Notices that a tenant's limits are changed or gone, or that its use is miscounted.
  - apiGroups: [""]
    resources: ["limitranges", "resourcequotas"]
    resourceNames: ["tenon-plan"]
    verbs: ["list", "watch"]
  # Learns the address of the API server's Service, which is no part of the internet.
  - apiGroups: [""]
    resources: ["services"]
    resourceNames: ["kubernetes"]
    verbs: ["list", "watch"]
  # Learns the addresses behind that Service.
  - apiGroups: ["discovery.k8s.io"]
    resources: ["endpointslices"]
    resourceNames: ["kubernetes"]
    verbs: ["list", "watch"]
  # Notices that its binding, or the console's, is changed or gone.
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    resourceNames: ["tenon:controller", "tenon:console"]
    verbs: ["list", "watch"]
  # Makes those bindings in a new tenant.
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    verbs: ["create"]
  # Repairs them, and gives them up when a tenant is removed.
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    resourceNames: ["tenon:controller", "tenon:console"]
    verbs: ["get", "update", "delete"]
  # Binds those roles without holding their rules in all namespaces.
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles"]
    resourceNames: ["tenon:tenant", "tenon:console-tenant"]
    verbs: ["bind"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon:controller
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenon:controller
subjects:
  - kind: ServiceAccount
    name: tenon-controller
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:leader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Starts the first election of a leader.
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["create"]
  # Takes the lead, and keeps it.
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    resourceNames: ["tenon-controller"]
    verbs: ["get", "update"]
  # Follows the plans.
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["tenon-plans", "tenon-plans-last-good"]
    verbs: ["list", "watch"]
  # Keeps the last plans that it accepted, for roles that start while the operator's are bad.
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["tenon-plans-last-good"]
    verbs: ["patch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:leader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:leader
subjects:
  - kind: ServiceAccount
    name: tenon-controller
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:ingresses
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Keeps an Ingress for each HTTPTrigger that asks for one.
  - apiGroups: ["networking.k8s.io"]
    resources: ["ingresses"]
    verbs: ["create", "patch", "delete"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:ingresses
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:ingresses
subjects:
  - kind: ServiceAccount
    name: tenon-controller
    namespace: {{ .Release.Namespace | quote }}
{{- if include "tenon.standbyMax" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:standby
  namespace: {{ include "tenon.standbyNamespace" . | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Gives the standby pods the way out of the plan standard, before the first one starts.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["create"]
  # Keeps that policy in step with the plan.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    resourceNames: ["tenon-instances"]
    verbs: ["get", "update"]
  # Starts standby instances, records in labels what each comes to run, and stops them.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["create", "patch", "delete"]
  # Keeps what functions print there.
  - apiGroups: [""]
    resources: ["pods/log"]
    verbs: ["get"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:standby
  namespace: {{ include "tenon.standbyNamespace" . | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:standby
subjects:
  - kind: ServiceAccount
    name: tenon-controller
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- if include "tenon.workers" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:workers
  namespace: {{ include "tenon.workerNamespace" . | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Learns which languages have workers, and when those are being rolled out.
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["list", "watch"]
  # Makes the number of workers follow demand.
  - apiGroups: ["apps"]
    resources: ["deployments/scale"]
    verbs: ["update"]
  # Gives the workers the CA's certificate and their key.
  - apiGroups: [""]
    resources: ["secrets"]
    resourceNames: ["tenon-worker"]
    verbs: ["list", "watch", "patch"]
  # Gives the workers the way out of the plans that use them.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["create"]
  # Keeps that policy in step with the plans.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    resourceNames: ["tenon-instances"]
    verbs: ["get", "update"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:workers
  namespace: {{ include "tenon.workerNamespace" . | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:workers
subjects:
  - kind: ServiceAccount
    name: tenon-controller
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:tenant
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Suspends or resumes the tenant, or changes its plan, when the operator asks. A RoleBinding reaches only its own Namespace.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["patch"]
  # Deletes a tenant that the console made, when the operator asks.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["delete"]
  # Makes the two accounts that its pods run as.
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["create"]
  # Isolates its pods before the first one starts.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["create"]
  # Keeps those policies in step with the plan, and deletes them when the tenant is removed.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    resourceNames: ["tenon-instances", "tenon-egress"]
    verbs: ["get", "update", "delete"]
  # Parks the egress rules of its other policies while it is suspended, and puts them back.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["get", "patch"]
  # Sets the limits of a plan that has quotas.
  - apiGroups: [""]
    resources: ["limitranges", "resourcequotas"]
    verbs: ["create"]
  # Keeps them in step with the plan, and deletes them when the tenant is removed.
  - apiGroups: [""]
    resources: ["limitranges", "resourcequotas"]
    resourceNames: ["tenon-plan"]
    verbs: ["get", "update", "delete"]
  # Makes the quota bind at once, and gives back what failed creates have used up.
  - apiGroups: [""]
    resources: ["resourcequotas/status"]
    resourceNames: ["tenon-plan"]
    verbs: ["update"]
  # Starts instances, records in labels what each runs, and stops them.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["create", "patch", "delete"]
  # Keeps what functions print, and tells an owner why a runtime could not load the code.
  - apiGroups: [""]
    resources: ["pods/log"]
    verbs: ["get"]
  # Hands a function those that it names, and notices when they change.
  - apiGroups: [""]
    resources: ["secrets", "configmaps"]
    verbs: ["list", "watch"]
  # Makes the Package of a published version, if that is missing.
  - apiGroups: ["fission.io"]
    resources: ["packages"]
    verbs: ["create"]
  # Reads code, which its cache leaves out, and writes the result of a build.
  - apiGroups: ["fission.io"]
    resources: ["packages"]
    verbs: ["get", "patch"]
  # Points a function at its package's new version after a build or an edit, and publishes versions.
  - apiGroups: ["fission.io"]
    resources: ["functions"]
    verbs: ["patch"]
  # Says whether each is ready, and why not, and records a timer's runs.
  - apiGroups: ["fission.io"]
    resources: ["functions/status", "httptriggers/status", "kuberneteswatchtriggers/status", "messagequeuetriggers/status", "timetriggers/status"]
    verbs: ["patch"]
  # Moves a canary's weights, and writes its status.
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs", "httptriggers"]
    verbs: ["patch"]
  # Moves an alias's weight, ends a roll-out, and deletes the stages of a function that is gone.
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs", "functionaliases"]
    verbs: ["get", "list", "patch", "delete"]
  # Follows those that a watch trigger asks for.
  - apiGroups: [""]
    resources: ["pods", "replicationcontrollers", "services"]
    verbs: ["list", "watch"]
  # Does the same for Jobs.
  - apiGroups: ["batch"]
    resources: ["jobs"]
    verbs: ["list", "watch"]
  # Deletes a function whose time to live is over, and what belongs to it.
  - apiGroups: ["fission.io"]
    resources: ["functions", "httptriggers", "packages", "timetriggers"]
    verbs: ["get", "list", "delete"]
  # Checks that time once more, ends it for a create that was cut short, and deletes the settings too.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["get", "list", "patch", "delete"]
  # Moves the revisions and variables of an earlier release into versions.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["update"]
  # Reads a function whole before it does so.
  - apiGroups: ["fission.io"]
    resources: ["environments"]
    verbs: ["get"]
  # Makes the versions that spec.versioning asks for, and deletes those that are no longer kept.
  - apiGroups: ["fission.io"]
    resources: ["functionversions"]
    verbs: ["get", "list", "create", "patch", "delete"]
  # Checks first that no trigger names such a version.
  - apiGroups: ["fission.io"]
    resources: ["kuberneteswatchtriggers", "messagequeuetriggers"]
    verbs: ["list"]
  # Says which version each alias has, and which it has had.
  - apiGroups: ["fission.io"]
    resources: ["functionaliases/status"]
    verbs: ["patch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:router
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Learns which tenants are served.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["list", "watch"]
  # Builds the route tables.
  - apiGroups: ["fission.io"]
    resources: ["functionaliases", "functions", "functionversions", "httptriggers"]
    verbs: ["list", "watch"]
  # Knows which functions are private.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["list", "watch"]
  # Checks a caller's API key against its hash.
  - apiGroups: ["tenon.dev"]
    resources: ["apikeys"]
    verbs: ["list", "watch"]
  # Finds warm instances, and knows a calling function or worker by its address.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list", "watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon:router
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenon:router
subjects:
  - kind: ServiceAccount
    name: tenon-router
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:plans
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Follows the plans.
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["tenon-plans", "tenon-plans-last-good"]
    verbs: ["list", "watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:plans
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:plans
subjects:
  - kind: ServiceAccount
    name: tenon-router
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:storage
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Keeps the archives that a Package or a version in any namespace names.
  - apiGroups: ["fission.io"]
    resources: ["functionversions", "packages"]
    verbs: ["list", "watch"]
  # Keeps those of revisions that have yet to become versions.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["list", "watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon:storage
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenon:storage
subjects:
  - kind: ServiceAccount
    name: tenon-storage
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:console
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Knows each tenant's owner and phase.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["list", "watch"]
  # Makes a tenant at its first sign-in or for the operator, and records the owner of one from the earlier console.
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["create", "patch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon:console
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenon:console
subjects:
  - kind: ServiceAccount
    name: tenon-console
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon:routers
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Finds the ready routers, to wait until each has a change.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list", "watch"]
  # Follows the plans.
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["tenon-plans", "tenon-plans-last-good"]
    verbs: ["list", "watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon:routers
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenon:routers
subjects:
  - kind: ServiceAccount
    name: tenon-console
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon:console-tenant
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
rules:
  # Deploys the tenant's functions.
  - apiGroups: ["fission.io"]
    resources: ["functions", "httptriggers", "packages", "timetriggers"]
    verbs: ["get", "list", "create", "patch", "delete"]
  # Keeps their revisions.
  - apiGroups: ["fission.io"]
    resources: ["functionversions"]
    verbs: ["get", "list", "create", "patch", "delete"]
  # Keeps their stages and roll-outs.
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs", "functionaliases"]
    verbs: ["get", "list", "create", "patch", "delete"]
  # Checks that no trigger names a revision that it deletes to make room.
  - apiGroups: ["fission.io"]
    resources: ["kuberneteswatchtriggers", "messagequeuetriggers"]
    verbs: ["list"]
  # Makes a language's environment when it is first needed.
  - apiGroups: ["fission.io"]
    resources: ["environments"]
    verbs: ["get", "list", "create"]
  # Keeps their visibility, and their stages' variables.
  - apiGroups: ["tenon.dev"]
    resources: ["functionsettings"]
    verbs: ["get", "list", "create", "patch", "delete", "update"]
  # Checks, makes and revokes API keys.
  - apiGroups: ["tenon.dev"]
    resources: ["apikeys"]
    verbs: ["get", "list", "create", "delete"]
  # Shows each quota's limit and use, whoever made it.
  - apiGroups: [""]
    resources: ["resourcequotas"]
    verbs: ["list"]
  # Makes the one Secret that holds the tenant's secrets.
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["create"]
  # Sets and deletes those.
  - apiGroups: [""]
    resources: ["secrets"]
    resourceNames: ["tenon-secrets"]
    verbs: ["get", "update"]
{{- end }}
