# Generated from hello.go by `make generate`.
apiVersion: fission.io/v1
kind: Package
metadata:
  name: hello
spec:
  environment:
    name: go
  source:
    type: literal
    literal: Ly8gUGFja2FnZSBoZWxsbyBpcyBhIGZ1bmN0aW9uIGluIEdvLgpwYWNrYWdlIGhlbGxvCgppbXBvcnQgKAoJImZtdCIKCSJuZXQvaHR0cCIKKQoKLy8gSGFuZGxlciBhbnN3ZXJzIGVhY2ggY2FsbC4KZnVuYyBIYW5kbGVyKHcgaHR0cC5SZXNwb25zZVdyaXRlciwgciAqaHR0cC5SZXF1ZXN0KSB7CglfLCBfID0gZm10LkZwcmludGYodywgIkhlbGxvIGZyb20gdGhlIHRlbmFudCAlcyFcbiIsIHIuSGVhZGVyLkdldCgiWC1GaXNzaW9uLUZ1bmN0aW9uLU5hbWVzcGFjZSIpKQp9Cg==
