apiVersion: v1
kind: Secret
metadata:
  name: greeting
stringData:
  word: Hello
