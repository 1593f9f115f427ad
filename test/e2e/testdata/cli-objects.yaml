# One object of each kind, with the nulls, blanks and stubs that Fission's CLI sends.
apiVersion: v1
kind: List
items:
  - apiVersion: fission.io/v1
    kind: Environment
    metadata: {name: nodejs}
    spec:
      version: 3
      poolsize: 0
      terminationGracePeriod: 360
      keeparchive: false
      imagepullsecret: ""
      resources: {}
      runtime:
        image: ghcr.io/fission/node-env-22:latest
        container: {name: nodejs, resources: {}}
        podspec: {containers: [{name: nodejs, resources: {}}]}
      builder:
        command: build
        container: {name: builder, resources: {}}
        podspec: {containers: [{name: builder, resources: {}}]}
  - apiVersion: fission.io/v1
    kind: Package
    metadata: {name: 1c9e7d1e-5a3b-4c7f-9d10-0b8f6a2e4c11}
    spec:
      environment: {name: nodejs, namespace: ""}
      source: {checksum: {}}
      deployment:
        type: literal
        checksum: {}
        literal: bW9kdWxlLmV4cG9ydHMgPSBhc3luYyAoKSA9PiAoeyBzdGF0dXM6IDIwMCwgYm9keTogImNsaSIgfSk7Cg==
    status: {buildstatus: succeeded, lastUpdateTimestamp: null}
  - apiVersion: fission.io/v1
    kind: Function
    metadata: {name: hello}
    spec:
      environment: {name: nodejs, namespace: ""}
      package:
        packageref: {name: 1c9e7d1e-5a3b-4c7f-9d10-0b8f6a2e4c11, namespace: "", resourceversion: "17"}
      resources: {}
      functionTimeout: 60
      idletimeout: 120
      concurrency: 500
      requestsPerPod: 1
      InvokeStrategy:
        StrategyType: execution
        ExecutionStrategy: {ExecutorType: poolmgr, MinScale: 0, MaxScale: 0, TargetCPUPercent: 0, SpecializationTimeout: 120}
  - apiVersion: fission.io/v1
    kind: Function
    metadata: {name: image}
    spec:
      environment: {name: "", namespace: ""}
      package: {packageref: {name: "", namespace: ""}}
      podspec:
        containers: [{name: image, image: nginx, ports: [{containerPort: 8888}]}]
        imagePullSecrets: [{}]
      InvokeStrategy:
        StrategyType: execution
        ExecutionStrategy:
          ExecutorType: container
          MinScale: 1
          MaxScale: 1
          hpaMetrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
  - apiVersion: fission.io/v1
    kind: HTTPTrigger
    metadata: {name: hello}
    spec:
      host: ""
      relativeurl: /from-the-cli
      prefix: ""
      method: ""
      methods: [GET]
      createingress: false
      functionref: {type: name, name: hello, functionweights: null}
      ingressconfig: {annotations: null, host: "*", path: /from-the-cli, tls: ""}
  - apiVersion: fission.io/v1
    kind: TimeTrigger
    metadata: {name: nightly}
    spec:
      cron: CRON_TZ=UTC 0 0 1 * * *
      functionref: {type: name, name: hello, functionweights: null}
  - apiVersion: fission.io/v1
    kind: KubernetesWatchTrigger
    metadata: {name: pods}
    spec:
      namespace: elsewhere
      type: Pod
      labelselector: null
      functionref: {type: name, name: hello, functionweights: null}
  - apiVersion: fission.io/v1
    kind: MessageQueueTrigger
    metadata: {name: orders}
    spec:
      mqtkind: keda
      messageQueueType: kafka
      topic: orders
      errorTopic: ""
      maxRetries: 0
      contentType: application/json
      pollingInterval: 30
      cooldownPeriod: 300
      minReplicaCount: 0
      maxReplicaCount: 100
      metadata: {consumerGroup: orders}
      functionref: {type: name, name: hello, functionweights: null}
  - apiVersion: fission.io/v1
    kind: CanaryConfig
    metadata: {name: rollout.v2}
    spec: {trigger: hello, newfunction: v2, oldfunction: v1, weightincrement: 20, duration: 2m, failurethreshold: 10, failureType: status-code}
    status: {status: pending}
