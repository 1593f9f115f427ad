#!/bin/sh
# Builds a release in dist/: binaries, the chart, their checksums and the image.
# To publish, be logged in to ghcr.io for Docker and Helm, and set GITHUB_TOKEN.
# usage: release.sh VERSION [publish]
set -eu
cd "$(dirname "$0")/.."
export VERSION="$1" GOFLAGS=-trimpath
publish=${2:-}
chart=bin/release/tenon-$VERSION.tgz

fail() {
	echo "$*" >&2
	exit 1
}

# The name is given, so that an IMAGE in the environment cannot part the image from the chart.
image() {
	make image IMAGE="ghcr.io/tenon-faas/tenon:$VERSION" PLATFORMS=linux/amd64,linux/arm64 "$@"
}

grep -qxF "version: $VERSION" charts/tenon/Chart.yaml ||
	fail "Set version and appVersion in charts/tenon/Chart.yaml to the same value."
if [ "$publish" ]; then
	[ -z "$(git status --porcelain)" ] || fail "Commit or remove your changes first."
	git tag --points-at HEAD | grep -qxF "v$VERSION" ||
		fail "The chart is at $VERSION, and HEAD is not tagged so. Run: git tag v$VERSION && git push origin v$VERSION"
	[ "${GITHUB_TOKEN:-}" ] || fail "Set GITHUB_TOKEN to a token that may create releases."
fi

rm -rf bin/release
helm package charts/tenon --destination bin/release

if [ "$publish" ]; then
	# In this order, nothing that is published refers to something that is not.
	image PUSH=1
	helm push "$chart" oci://ghcr.io/tenon-faas/charts
	goreleaser release --clean
else
	goreleaser release --clean --snapshot
	image PUSH=0 IMAGE_FILE=dist/image.tar
fi
cp "$chart" dist/
