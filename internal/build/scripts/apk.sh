#!/bin/sh
# Stands in for apk, which it skips unless the build runs on Alpine. Scripts for Fission's builders use apk
# to add compilers, mostly for packages that come prebuilt on other distributions.
if [ -x /sbin/apk ]; then
	exec /sbin/apk "$@"
fi
echo "Skipped \"apk $*\": this build does not run on Alpine, and cannot add system packages." >&2
