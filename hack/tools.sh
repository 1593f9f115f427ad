#!/bin/sh
# Installs the named tools into .tools/, unless they are there already.
# usage: tools.sh gotestsum|kubectl|fission|format-1|helm|weed|goreleaser|controller-gen|linters...
set -eu
cd "$(dirname "$0")/.."
bin=$PWD/.tools/bin
mkdir -p "$bin"

LINTERS="golangci-lint=2.12.2 ruff=0.16.9 mypy=2.3.0 shellcheck flask"

# from_conda NAME SPECS installs the packages in .tools/NAME, again if SPECS has changed.
from_conda() {
	[ "$(cat ".tools/$1/specs" 2>/dev/null)" != "$2" ] || return 0
	command -v micromamba >/dev/null || {
		echo "Install micromamba first, to get these from conda-forge: $2" >&2
		exit 1
	}
	rm -rf ".tools/$1"
	# shellcheck disable=SC2086 # one word for each package
	micromamba create -q -y -p "$PWD/.tools/$1" -c conda-forge $2
	echo "$2" >".tools/$1/specs"
}

# program NAME SPEC installs one program, unless the machine has it.
program() {
	command -v "$1" >/dev/null && return
	from_conda "$1" "$2"
	ln -sf "../$1/bin/$1" "$bin/$1"
}

linters() {
	from_conda linters "$LINTERS"
	for tool in golangci-lint ruff mypy shellcheck; do
		ln -sf "../linters/bin/$tool" "$bin/$tool"
	done
}

# Without a version stamped in, `kubectl version` fails.
build_kubectl() {
	version=$(go list -C tools -m -f '{{.Version}}' k8s.io/kubectl)
	go build -C tools -ldflags "-X k8s.io/component-base/version.gitVersion=v1${version#v0}" -o "$bin/kubectl" ./kubectl
}

# Fission's CLI, for the tests. Its module asks for the versions that Tenon does, so most of it is in the build cache
# already. The large packages that only it uses are not optimised.
build_fission() {
	version=$(go list -C tools/fission -m -f '{{.Version}}' github.com/fission/fission)
	set --
	for owner in fission aws/aws-sdk-go go-git IBM expr-lang ProtonMail cloudflare andybalholm jcmturner kedacore influxdata; do
		set -- "$@" "-gcflags=github.com/$owner/...=-N -l -dwarf=false"
	done
	CGO_ENABLED=0 GOGC=400 go build -C tools/fission "$@" -ldflags "-s -w -X github.com/fission/fission/pkg/info.Version=$version" \
		-o "$bin/fission" github.com/fission/fission/cmd/fission-cli
}

# The release that defines format version 1, for the test that opens what it stores. A checkout that lacks that commit
# goes without, and the test skips.
FORMAT_1=3ce6fc8
build_format_1() {
	[ ! -x "$bin/tenon-format-1" ] && git cat-file -e "$FORMAT_1^{commit}" 2>/dev/null || return 0
	source=$(mktemp -d)
	git archive "$FORMAT_1" | tar -x -C "$source"
	CGO_ENABLED=0 GOGC=400 go build -C "$source" -gcflags='github.com/tenon-faas/tenon/...=-N -l -dwarf=false' \
		-ldflags='-s -w' -o "$bin/tenon-format-1" ./cmd/tenon
	rm -rf "$source"
}

for tool; do
	case $tool in
	gotestsum) CGO_ENABLED=0 go build -C tools -o "$bin/gotestsum" gotest.tools/gotestsum ;;
	kubectl) command -v kubectl >/dev/null || build_kubectl ;;
	fission) build_fission ;;
	format-1) build_format_1 ;;
	# Without micromamba the tests of the chart and of S3 skip, and the others still run.
	helm) if command -v micromamba >/dev/null; then program helm kubernetes-helm=4.2.0; fi ;;
	weed) if command -v micromamba >/dev/null; then program weed seaweedfs=4.18; fi ;;
	goreleaser) program goreleaser goreleaser=2.11.2 ;;
	controller-gen) go build -C tools -o "$bin/controller-gen" sigs.k8s.io/controller-tools/cmd/controller-gen ;;
	linters) linters ;;
	*)
		echo "unknown tool: $tool" >&2
		exit 2
		;;
	esac
done
