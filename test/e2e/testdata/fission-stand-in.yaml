# What tenon migrate knows an installation of Fission by. Only the storage service runs:
# the other pods ask for a node that does not exist, and the webhooks match nothing.
apiVersion: apps/v1
kind: Deployment
metadata: {name: storagesvc, namespace: $FISSION, labels: {chart: fission-all-1.22.0}}
spec:
  selector: {matchLabels: {svc: storagesvc}}
  template:
    metadata: {labels: {svc: storagesvc}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: storagesvc
          image: $IMAGE
          env: [{name: CODE, value: $CODE}]
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
          command:
            - node
            - -e
            - |
              require("http").createServer((request, response) => {
                response.statusCode = decodeURIComponent(request.url) === "/v1/archive?id=$ID" ? 200 : 404;
                response.end(process.env.CODE);
              }).listen(8000);
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor, namespace: $FISSION}
spec:
  selector: {matchLabels: {svc: executor}}
  template:
    metadata: {labels: {svc: executor}}
    spec:
      nodeSelector: {no-such: node}
      containers:
        - name: executor
          image: unused
          command: [/fission-bundle, --executorPort, "8888"]
          env: [{name: FISSION_RESOURCE_NAMESPACES, value: "default,$SHOP"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: router, namespace: $FISSION}
spec:
  selector: {matchLabels: {svc: router}}
  template:
    metadata: {labels: {svc: router}}
    spec:
      nodeSelector: {no-such: node}
      containers:
        - {name: router, image: unused, command: [/fission-bundle, --routerPort, "8888"], env: [{name: AUTH_USERNAME, value: admin}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: $FISSION, labels: {triggerName: web, triggerNamespace: $SHOP}}
spec: {defaultBackend: {service: {name: router, port: {number: 80}}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: fission-fetcher, namespace: $SHOP}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $FISSION, labels: {stand-in: $FISSION}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: fission-fetcher, namespace: $SHOP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pool, namespace: $SHOP, labels: {stand-in: $FISSION, executorType: poolmgr, environmentUid: u}}
spec:
  selector: {matchLabels: {managed: "true"}}
  template:
    metadata: {labels: {stand-in: $FISSION, executorType: poolmgr, environmentUid: u, managed: "true"}}
    spec:
      nodeSelector: {no-such: node}
      containers: [{name: node, image: unused}]
---
apiVersion: v1
kind: Pod
metadata: {name: loaded, namespace: $SHOP, labels: {stand-in: $FISSION, executorType: poolmgr, environmentUid: u, managed: "false"}}
spec:
  serviceAccountName: fission-fetcher
  automountServiceAccountToken: false
  nodeSelector: {no-such: node}
  containers: [{name: node, image: unused}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: builder, namespace: $SHOP, labels: {stand-in: $FISSION, owner: buildermgr, envName: node}}
spec:
  replicas: 0
  selector: {matchLabels: {envName: node}}
  template:
    metadata: {labels: {envName: node}}
    spec:
      containers: [{name: builder, image: unused}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: newdeploy, namespace: $SHOP, labels: {stand-in: $FISSION, executorType: newdeploy, functionUid: u}}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: newdeploy}}
---
apiVersion: v1
kind: Service
metadata: {name: newdeploy, namespace: $SHOP, labels: {stand-in: $FISSION, executorType: newdeploy, functionUid: u}}
spec: {ports: [{port: 80}]}
---
# The tenant's own.
apiVersion: v1
kind: Service
metadata: {name: own, namespace: $SHOP, labels: {stand-in: $FISSION, functionName: f}}
spec: {ports: [{port: 80}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $FISSION, labels: {stand-in: $FISSION}}
webhooks:
  - name: vfunction.fission.io
    clientConfig: {service: {name: webhook-service, namespace: $FISSION, path: /validate-fission-io-v1-function}}
    admissionReviewVersions: [v1]
    sideEffects: None
---
# The operator's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $FISSION-policy, labels: {stand-in: $FISSION}}
webhooks:
  - name: policy.fission.io
    clientConfig: {service: {name: policy, namespace: $FISSION, path: /check}}
    admissionReviewVersions: [v1]
    sideEffects: None
