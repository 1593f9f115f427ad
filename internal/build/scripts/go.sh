#!/bin/sh
set -e
cd "$SRC_PKG"
modules=mod
if [ -f vendor/modules.txt ]; then modules=vendor; fi
unset HOME # or go would start collecting telemetry there
exec go build -mod="$modules" -ldflags='-s -w' -o "$DEPLOY_PKG" .
