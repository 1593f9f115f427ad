#!/bin/sh
set -e
if [ -f "$SRC_PKG/requirements.txt" ]; then
	cd "$SRC_PKG"
	if ! python3 -c 'import pip' 2>/dev/null; then
		echo "pip was not found; install it where builds run, or add the packages to the archive"
		exit 127
	fi
	# With SOURCE_DATE_EPOCH, byte code is checked by hash, and so outlasts being zipped.
	SOURCE_DATE_EPOCH=315532800 PIP_ROOT_USER_ACTION=ignore python3 -u -m pip install --requirement requirements.txt --target . \
		--no-input --no-cache-dir --disable-pip-version-check --progress-bar off
fi
mv "$SRC_PKG" "$DEPLOY_PKG"
