# The Helm values of the benchmarks that wake many tenants. Every worker is on the test cluster's one node.
workers:
  enabled: true
  languages: [python, nodejs, go]
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 8Gi}
