# `make run` and `make test` do all of their own set-up. Tools go in .tools/.

TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH)

# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# `make image` writes IMAGE_FILE, or with PUSH=1 pushes to IMAGE's registry.
VERSION := $(shell sed -n 's/^appVersion: //p' charts/tenon/Chart.yaml)
IMAGE ?= ghcr.io/tenon-faas/tenon:$(VERSION)
IMAGE_FILE ?= bin/image.tar
PLATFORMS ?= linux/$(shell go env GOHOSTARCH)

.PHONY: run build editor image release test cluster-binary test-cluster faults faults-cluster lint generate check-generated bench bench-cluster bench-headline clean

# More flags for `tenon serve` go in ARGS.
run: build
	@bin/tenon serve --example $(ARGS)

build: editor
	@test -x bin/tenon || echo "The first build compiles a Kubernetes API server, which takes a few minutes."
	CGO_ENABLED=0 go build -o bin/tenon ./cmd/tenon

# Without npm there is no bundle, and the web console has a text area for code.
EDITOR_DIR := internal/console/web/editor
BUNDLE := internal/console/web/static/editor.bundle.js
NPM := $(shell command -v npm)
NPM_CI := npm ci --no-audit --no-fund --ignore-scripts --loglevel=error

editor: $(if $(NPM),$(BUNDLE))
	@test -f $(BUNDLE) || echo "The web console's editor is left out. To have it, install Node.js and npm."

$(BUNDLE): $(EDITOR_DIR)/editor.js $(EDITOR_DIR)/package-lock.json
	cd $(EDITOR_DIR) && $(NPM_CI) && npm run --silent bundle

node_modules: package-lock.json
	$(if $(NPM),$(NPM_CI) && touch $@)

# The tag noserve leaves out the embedded API server, which a cluster does not need.
image: editor
	for platform in $$(echo $(PLATFORMS) | tr , ' '); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$${platform#linux/} go build -tags noserve -ldflags='-s -w' \
			-o bin/image/$$platform/ ./cmd/tenon ./cmd/tenon-agent || exit; \
	done
	CGO_ENABLED=0 go run -C tools ./image -name $(IMAGE) -binaries $(CURDIR)/bin/image -platforms $(PLATFORMS) \
		$(if $(filter 1,$(PUSH)),-push,-output $(abspath $(IMAGE_FILE)))

# Builds a release in dist/. With PUBLISH=1, publishes the one that HEAD is tagged as.
release: editor
	@hack/tools.sh helm goreleaser
	hack/release.sh $(VERSION) $(if $(filter 1,$(PUBLISH)),publish)

# Vetting is left to `make lint`; here it would go through every dependency again.
test: editor node_modules
	@hack/tools.sh kubectl helm weed fission format-1
	CGO_ENABLED=0 go test -C tools -count=1 ./image
	GORACE=atexit_sleep_ms=0 go test $(RACE) -vet=off -count=1 -timeout 30m $(ARGS) ./...

test-cluster faults-cluster: export CGO_ENABLED = 0
test-cluster faults-cluster: export TENON_TEST_BINARY = $(CURDIR)/bin/tenon-cluster
cluster-binary: build
	@hack/tools.sh kubectl helm fission
	CGO_ENABLED=0 go build -tags noserve -ldflags='-s -w' -o bin/tenon-cluster ./cmd/tenon

# Installs the chart in the cluster that KUBECONFIG names. docs/contributor/development.md says what that needs.
test-cluster: cluster-binary
	go test -tags cluster -vet=off -count=1 -timeout 45m -parallel 4 -run '^TestCluster' $(ARGS) ./test/e2e
	TENON_TEST_KUBECONFIG=$${KUBECONFIG:-$$HOME/.kube/config} TENON_TEST_NAMESPACE=tenon go test -tags cluster -vet=off -count=1 $(ARGS) ./test/doctor

# The long forms of the fault suite. The short ones are among the tests above.
SEED ?= 1
DURATION ?= 20m
faults faults-cluster: export TENON_TEST_SEED = $(SEED)
faults faults-cluster: export TENON_TEST_DURATION = $(DURATION)
faults: editor
	go test $(RACE) -vet=off -count=1 -timeout 0 -v -run '^TestFaults$$' ./test/e2e

faults-cluster: cluster-binary
	go test -tags cluster -vet=off -count=1 -timeout 0 -v -run '^TestClusterFaults$$' ./test/e2e

# A cache shared between checkouts names files of others, and fails once those are gone.
lint: export GOLANGCI_LINT_CACHE = $(TOOLS)/lint-cache
lint: editor node_modules
	@hack/tools.sh linters helm
	CGO_ENABLED=0 golangci-lint run ./...
	cd tools && CGO_ENABLED=0 golangci-lint run ./image
	helm lint --strict charts/tenon
	ruff check .
	ruff format --check .
	mypy
	npx --no-install eslint .
	npx --no-install tsc
	npx --no-install tsc -p internal/console/web
	phpcs -q
	rubocop
	shellcheck .ci/run hack/*.sh bench/*.sh internal/build/scripts/*.sh

generate:
	@hack/tools.sh controller-gen
	controller-gen object crd paths=./api/fission/... paths=./api/tenon/... output:crd:dir=api/crds
	rm -f charts/tenon/files/crds/*.yaml
	cp api/crds/*.yaml charts/tenon/files/crds/
	CGO_ENABLED=0 go generate ./internal/base/kube/rbac
	hack/package.sh hello go source examples/hello/hello.go >examples/hello/package.yaml
	hack/package.sh greet python deployment examples/python/greet.py >examples/python/package.yaml
	hack/package.sh clock nodejs deployment examples/nodejs/clock.js >examples/nodejs/package.yaml
	hack/package.sh checksum php deployment examples/php/checksum.php >examples/php/package.yaml
	hack/package.sh words ruby deployment examples/ruby/words.rb >examples/ruby/package.yaml

GENERATED := api charts/tenon/files/crds charts/tenon/templates/rbac.yaml docs/operator/permissions.md examples

check-generated: generate
	@test -z "$$(git status --porcelain -- $(GENERATED))" || { git status --short -- $(GENERATED); echo "Run make generate, and commit the result."; exit 1; }
	go mod tidy -diff
	go mod tidy -C tools -diff
	go mod tidy -C tools/fission -diff

bench: build
	hack/bench.sh $(ARGS)

# Measures the chart that `make test-cluster` leaves installed. That lacks the plans of the other benchmarks.
bench-cluster:
	CGO_ENABLED=0 go run ./bench -cluster tenon -kubeconfig $${KUBECONFIG:-$$HOME/.kube/config} -run 'first-call|repair|active|warm|cold' $(ARGS)

# The table of docs/operator/performance.md. CLUSTER names a script that starts a cluster.
bench-headline:
	bench/headline.sh $(ARGS)

clean:
	rm -rf bin dist .tools node_modules $(EDITOR_DIR)/node_modules $(BUNDLE)
