apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: checksum
spec:
  relativeurl: /checksum
  methods: [POST]
  functionref:
    type: name
    name: checksum
