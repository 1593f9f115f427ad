apiVersion: fission.io/v1
kind: Function
metadata:
  name: clock
spec:
  environment:
    name: nodejs
  package:
    packageref:
      name: clock
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: newdeploy
      MinScale: 0
      MaxScale: 3
