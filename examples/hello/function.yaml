apiVersion: fission.io/v1
kind: Function
metadata:
  name: hello
spec:
  environment:
    name: go
  package:
    packageref:
      name: hello
    functionName: Handler
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: poolmgr
