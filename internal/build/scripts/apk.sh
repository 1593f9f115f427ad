#!/bin/sh
# Scripts for Fission's builders add Alpine's compilers, mostly for packages that elsewhere come prebuilt.
if [ -x /sbin/apk ]; then
	exec /sbin/apk "$@"
fi
echo "Skipped \"apk $*\": this build does not run on Alpine, and cannot add system packages." >&2
