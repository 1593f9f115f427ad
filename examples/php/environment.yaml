apiVersion: fission.io/v1
kind: Environment
metadata:
  name: php
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/php-env
