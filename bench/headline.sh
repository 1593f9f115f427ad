#!/usr/bin/env bash
# Measures all of Tenon's headline targets, each on a platform of its own that it starts and throws away, and prints one table.
# usage: bench/headline.sh [-run REGEXP] [-control-plane-only] [FLAGS OF BENCH...]
#
#   serve                  warm calls against nginx, in `tenon serve`
#   sleeping sign-up warm  first calls, sign-ins and warm calls, with the chart on a cluster
#   soak                   ten minutes of traffic, on the same
#   wake                   many sleeping tenants at once, in `tenon serve` and then with workers on a cluster
#   scale                  -tenants against 10, with the roles as processes beside a fresh cluster;
#                          with -control-plane-only that has no node, and no warm call is measured
set -uo pipefail
cd "$(dirname "$0")/.." || exit
export CGO_ENABLED=0 PATH=$PWD/.tools/bin:$PATH CLUSTER=${CLUSTER:-$PWD/hack/cluster/cluster.sh}

only='' bare='' flags=()
while [ $# -gt 0 ]; do
	case $1 in
	-run) only=${2?-run needs a regular expression} && shift ;;
	-run=*) only=${1#*=} ;;
	-control-plane-only) bare=1 ;;
	*) flags+=("$1") ;;
	esac
	shift
done

# picked NAME...: prints those that -run matches as a|b, and fails if there is none.
picked() { printf '%s\n' "$@" | grep -E -- "$only" | paste -sd'|' -; }

if ! picked serve sleeping sign-up warm soak wake scale >/dev/null; then
	echo "-run $only matches none of: serve, sleeping, sign-up, warm, soak, wake, scale" >&2
	exit 2
fi
if picked sleeping sign-up warm soak wake scale >/dev/null; then
	hack/tools.sh helm || exit
fi
go build -o bin/bench ./bench || exit
table=${TABLE:-$(mktemp)}
flags+=(-table "$table")
echo "The rows so far are in $table" >&2

# The Helm values that name the images of hack/local-cluster.sh, for a shell below that to expand.
# shellcheck disable=SC2016
images='"image.repository=${TENON_TEST_IMAGE%:*},image.tag=${TENON_TEST_IMAGE##*:},runtimes.nodejs.image=$TENON_TEST_NODEJS_IMAGE,runtimes.python.image=$TENON_TEST_PYTHON_IMAGE,runtimes.go.image=$TENON_TEST_GO_IMAGE"'

in_serve() { make build && hack/bench.sh -run '^warm$' "${flags[@]}"; }

with_the_chart() {
	KEEP='' hack/local-cluster.sh sh -ec "
		helm upgrade --install tenon charts/tenon --namespace tenon --create-namespace --wait --values bench/plans.yaml \
			--set runtimes.forFissionImages=true,console.demoLogins=true --set-string $images
		exec bin/bench -cluster tenon -keep \"\$@\"" sh -run "^($1)\$" "${flags[@]}"
}

# Both sides run this machine's Node.js. The Go program reaches storage as it does with the fission CLI, through a
# forwarded port.
with_workers() (
	rates=$(mktemp)
	trap 'rm "$rates"' EXIT
	make build && hack/bench.sh -run '^wake/' -keep -serve-rates "$rates" "${flags[@]}" || exit
	KEEP='' hack/local-cluster.sh sh -ec "
		helm upgrade --install tenon charts/tenon --namespace tenon --create-namespace --wait --values bench/plans.yaml \
			--values bench/workers.yaml --set runtimes.forFissionImages=true --set-string $images \
			--set-string runtimes.nodejs.image=\$TENON_TEST_HOST_NODEJS_IMAGE
		kubectl port-forward --namespace tenon service/storagesvc 8000:80 >/dev/null &
		FISSION_STORAGESVC_URL=http://127.0.0.1:8000 exec bin/bench -cluster tenon -keep \"\$@\"" \
		sh -run '^wake/' -serve-rates "$rates" "${flags[@]}"
)

at_scale() (
	go build -tags noserve -ldflags='-s -w' -o bin/tenon-cluster ./cmd/tenon || exit
	if [ -z "$bare" ]; then
		KEEP='' hack/local-cluster.sh sh -c "exec bin/bench -roles bin/tenon-cluster -keep -values $images \"\$@\"" sh "${flags[@]}"
	else
		trap '"$CLUSTER" down' EXIT
		"$CLUSTER" up --control-plane-only && "$CLUSTER" exec bin/bench -roles bin/tenon-cluster -keep "${flags[@]}"
	fi
)

# A stage that fails leaves the others to run.
status=0
if picked serve >/dev/null; then in_serve >&2 || status=1; fi
if names=$(picked sleeping sign-up warm soak); then with_the_chart "$names" >&2 || status=1; fi
if picked wake >/dev/null; then with_workers >&2 || status=1; fi
if picked scale >/dev/null; then at_scale >&2 || status=1; fi
bin/bench -print -table "$table" || status=1
exit $status
