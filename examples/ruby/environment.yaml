apiVersion: fission.io/v1
kind: Environment
metadata:
  name: ruby
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/ruby-env
