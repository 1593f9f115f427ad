#!/bin/sh
# Starts a Tenon of its own, runs the benchmarks against it, and stops it.
set -eu
cd "$(dirname "$0")/.."
CGO_ENABLED=0 go build -o bin/bench ./bench

# The benchmarks that need one of these say so if it is missing.
if [ ! -d .tools/bench/node_modules/express ] && command -v npm >/dev/null; then
	npm install --prefix .tools/bench --ignore-scripts --no-audit --no-fund --save-exact \
		workerd@1.20261229.1 express@4.22.3 >&2 || true
fi

dir=$(mktemp -d)
free=127.0.0.1:0
bin/tenon serve --data-dir "$dir/data" --pool-idle 15s --plans-config bench/plans.yaml --log-level warn --demo-logins \
	--console-addr $free --router-addr $free --admin-addr $free --kube-addr $free >/dev/null &
server=$!
trap 'kill $server; wait $server; rm -rf "$dir"' EXIT
until [ -f "$dir/data/env" ]; do
	kill -0 $server
	sleep 0.1
done
# shellcheck source=/dev/null
. "$dir/data/env"
PATH=$PATH:/usr/sbin bin/bench -server-pid $server "$@"
