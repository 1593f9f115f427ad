apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: words
spec:
  relativeurl: /words
  methods: [POST]
  functionref:
    type: name
    name: words
