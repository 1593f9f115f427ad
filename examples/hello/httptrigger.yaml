apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: hello
spec:
  relativeurl: /hello
  methods: [GET]
  functionref:
    type: name
    name: hello
