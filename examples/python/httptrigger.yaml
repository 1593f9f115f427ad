apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: greet
spec:
  relativeurl: /greet/{name}
  methods: [GET]
  functionref:
    type: name
    name: greet
