#!/bin/sh
set -e
if [ -f "$SRC_PKG/package.json" ]; then
	cd "$SRC_PKG"
	if ! command -v npm >/dev/null; then
		echo "npm was not found; install it where builds run, or add node_modules to the archive"
		exit 127
	fi
	npm install --omit=dev --no-audit --no-fund --no-update-notifier --no-progress --loglevel=http
fi
mv "$SRC_PKG" "$DEPLOY_PKG"
