#!/bin/sh
# Prints a Package that holds one file.
# usage: package.sh NAME ENVIRONMENT source|deployment FILE
set -eu
cat <<END
# Generated from $(basename "$4") by \`make generate\`.
apiVersion: fission.io/v1
kind: Package
metadata:
  name: $1
spec:
  environment:
    name: $2
  $3:
    type: literal
    literal: $(base64 <"$4" | tr -d '\n')
END
