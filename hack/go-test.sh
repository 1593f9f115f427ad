#!/bin/sh
# Runs `go test` with the arguments given, and then lists the slowest tests.
# Vetting is left to `make lint`; here it would go through every dependency again.
set -eu
events=$(mktemp)
trap 'rm -f "$events"' EXIT
status=0
gotestsum --format "${GOTESTSUM_FORMAT:-pkgname}" --format-hide-empty-pkg --jsonfile "$events" \
	--raw-command -- go test -json -vet=off -count=1 "$@" || status=$?
echo "The slowest tests:"
gotestsum tool slowest --jsonfile "$events" --num "${SLOWEST:-15}" | sed 's|^github.com/tenon-faas/tenon/|  |'
exit $status
