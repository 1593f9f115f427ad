apiVersion: fission.io/v1
kind: Environment
metadata:
  name: go
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/go-env
  builder:
    image: ghcr.io/fission/go-builder
    command: build
