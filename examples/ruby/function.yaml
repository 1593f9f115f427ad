apiVersion: fission.io/v1
kind: Function
metadata:
  name: words
spec:
  environment:
    name: ruby
  package:
    packageref:
      name: words
    functionName: handler
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: poolmgr
