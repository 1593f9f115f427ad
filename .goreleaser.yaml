# hack/release.sh runs this, after it has put the chart in bin/release/.
version: 2
project_name: tenon

builds:
  - main: ./cmd/tenon
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    # The Go toolchain stamps the version in, from the tag.
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files: [LICENSE, README.md, docs, examples/*/*]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: bin/release/*.tgz

snapshot:
  version_template: "{{ .Env.VERSION }}-{{ .ShortCommit }}"

changelog:
  sort: asc

release:
  github: {owner: tenon-faas, name: tenon}
  prerelease: auto
  extra_files:
    - glob: bin/release/*.tgz
