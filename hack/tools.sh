#!/bin/sh
# Installs the named tools into .tools/, unless they are there already.
# usage: tools.sh kubectl|controller-gen|linters...
set -eu
cd "$(dirname "$0")/.."
bin=$PWD/.tools/bin
mkdir -p "$bin"

LINTERS="golangci-lint=2.12.2 ruff=0.16.9 mypy=2.3.0 shellcheck flask"

linters() {
	if [ "$(cat .tools/linters/specs 2>/dev/null)" != "$LINTERS" ]; then
		command -v micromamba >/dev/null || {
			echo "The linters come from conda-forge: install micromamba first." >&2
			exit 1
		}
		rm -rf .tools/linters
		# shellcheck disable=SC2086 # one word for each package
		micromamba create -q -y -p "$PWD/.tools/linters" -c conda-forge $LINTERS
		echo "$LINTERS" >.tools/linters/specs
	fi
	for tool in golangci-lint ruff mypy shellcheck; do
		ln -sf "../linters/bin/$tool" "$bin/$tool"
	done
	[ -d node_modules ] || npm ci --no-audit --no-fund
}

# Without a version stamped in, `kubectl version` fails.
build_kubectl() {
	version=$(go list -C tools -m -f '{{.Version}}' k8s.io/kubectl)
	go build -C tools -ldflags "-X k8s.io/component-base/version.gitVersion=v1${version#v0}" -o "$bin/kubectl" ./kubectl
}

for tool; do
	case $tool in
	kubectl) command -v kubectl >/dev/null || build_kubectl ;;
	controller-gen) go build -C tools -o "$bin/controller-gen" sigs.k8s.io/controller-tools/cmd/controller-gen ;;
	linters) linters ;;
	*)
		echo "unknown tool: $tool" >&2
		exit 2
		;;
	esac
done
