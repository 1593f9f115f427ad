apiVersion: fission.io/v1
kind: Function
metadata:
  name: greet
spec:
  environment:
    name: python
  package:
    packageref:
      name: greet
    functionName: greet.main
  secrets:
    - name: greeting
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: poolmgr
