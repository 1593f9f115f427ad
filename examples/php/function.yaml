apiVersion: fission.io/v1
kind: Function
metadata:
  name: checksum
spec:
  environment:
    name: php
  package:
    packageref:
      name: checksum
    functionName: handler
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: poolmgr
