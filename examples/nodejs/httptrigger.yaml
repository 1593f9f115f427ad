apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: clock
spec:
  relativeurl: /clock
  methods: [GET]
  functionref:
    type: name
    name: clock
