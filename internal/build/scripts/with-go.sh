#!/bin/sh
# Runs a command with a Go cache of its own, made of links into a warm one that it can only read.
set -e
cache=$TMPDIR/cache
if [ -n "${TENON_GO_LINKS:-}" ]; then
	cp -RP "$TENON_GO_LINKS" "$cache"
elif [ -d "${GOCACHE:-}" ]; then
	cp -Rs "$GOCACHE" "$cache"
	rm -f "$cache/trim.txt"
fi
export GOCACHE="$cache" GOPATH="$TMPDIR/go" GOFLAGS="-buildvcs=false -modcacherw ${GOFLAGS:-}"
export CGO_ENABLED=0 GOTOOLCHAIN=local GOWORK=off GOMAXPROCS=4
if ! grep -Eq '^[[:space:]]*go[[:space:]]' go.mod; then
	printf '\ngo %s\n' "$(HOME='' go env GOVERSION | sed 's/^go\([0-9]*\.[0-9]*\).*/\1/')" >>go.mod
fi
own=${0%/*}/own-command
if [ -d "$own" ]; then
	# What a script finds in Fission's builder.
	mkdir -p "$GOPATH/src"
	GOLANG_VERSION=$(HOME='' go env GOVERSION) TENON_GO=$(command -v go)
	export GOLANG_VERSION="${GOLANG_VERSION#go}" TENON_GO PATH="$own:$PATH"
fi
exec "$@"
