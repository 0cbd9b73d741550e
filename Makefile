# Nothing run from here may reach the real instance metadata service.
export AWS_EC2_METADATA_DISABLED := true
export CGO_ENABLED := 0

VERSION ?= $(shell packaging/version.sh)
LDFLAGS := -s -w -X main.version=$(VERSION)

.PHONY: help build demo test test-unit test-race test-sabotage test-services test-guest test-engines test-long test-model check lint vulncheck bench lab-deps npm clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include controlplane/dashboard/assets.mk packaging/package.mk
$(UPLOT)/uPlot.esm.js: | npm

build: assets ## Build the programs into bin/
	@echo "Building (the first build takes about two minutes)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: lab-deps build ## Watch a real filesystem grow under load, in a QEMU guest
	@bin/highwater-lab demo

test: test-unit test-race test-sabotage test-services test-guest ## Run the tests, installing what they need

test-unit: assets ## Run the tests that need nothing but Go and rsync
	@command -v rsync >/dev/null || scripts/apt-install.sh rsync
	go test ./...

test-race: assets ## Run the agent's and the server's tests under the race detector; needs gcc
	@command -v gcc >/dev/null || scripts/apt-install.sh gcc libc6-dev
	CGO_ENABLED=1 HIGHWATER_SCHEDULES=40 go test -race -timeout 30m ./agent/... ./controlplane/...

test-services: assets ## Run the tests that need PostgreSQL or Chromium
	@scripts/server-deps.sh && scripts/browser-deps.sh
	go test -tags services -p 1 -count 1 -timeout 20m ./controlplane/store/... ./controlplane/spend/... ./controlplane/enrol/... ./cmd/highwater-server/... ./internal/lab/browser/... ./internal/lab/demo/...

test-sabotage: ## Break the reconciler on purpose, and see the model test catch it
	go test -tags sabotage -count 1 -v -run TestModelCatches ./agent

# The guest's scenarios take nearly three hours in all, so make test runs these, and test-long the rest.
MAIN := Commands|WriterSees|EachFilesystem|KillDuringGrowth$$|PowerCutJustAfterXFSHasGrown$$|Fleet|PackageFromUserData
MAIN := ^Test($(MAIN)|AHoldEnds|RootGrows|DisksWithoutLVM|BalloonShrinks|MainJob|RealLVM|NothingIsBought)

test-guest: lab-deps build ## Run the main scenarios in the guest; RUN=pattern picks any
	@scripts/browser-deps.sh
	HIGHWATER_LAB_BIN=$(CURDIR)/bin go test -tags guest -p 1 -count 1 -timeout 240m -v -run '$(or $(RUN),$(MAIN))' ./internal/lab/labtest/... ./internal/lab/scenarios/...

test-long: ## Run every scenario in the guest, with a kill and a power cut at every step (nearly three hours)
	HIGHWATER_EVERY_MOMENT=1 $(MAKE) test-guest RUN='$(or $(RUN),.)'

test-engines: build ## Run the tests against real Trino, Kubernetes and Prometheus; needs micromamba
	@scripts/engine-deps.sh
	HIGHWATER_LAB_BIN=$(CURDIR)/bin go test -tags engines -count 1 -timeout 30m -v ./internal/lab/engines/...

test-model: ## Play 10,000 random schedules of faults, kills and fills (about 6 minutes)
	HIGHWATER_SCHEDULES=10000 go test -count 1 -timeout 60m -run 'TestModel(InPlace)?$$' ./agent

bench: lab-deps build ## Measure speed, calls, memory and cost; needs root. BENCH=pattern picks some
	HIGHWATER_LAB_BIN=$(CURDIR)/bin go test -tags bench -v -count 1 -run '$(or $(BENCH),.)' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 60m ./internal/lab/bench

check: lint test-unit ## Lint, and run the tests that need nothing but Go

lint: lint-dashboard ## Run go vet and golangci-lint on all code, and the dashboard's checks
	go vet -tags guest,inguest,bench,sabotage,services,engines,packages ./...
	golangci-lint run

vulncheck: assets ## Look for known vulnerabilities in what the programs use; needs the network
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./cmd/highwater-agent ./cmd/agentctl ./cmd/highwater-server

lab-deps:
	@scripts/lab-deps.sh

npm:
	@command -v npm >/dev/null || scripts/apt-install.sh npm

clean: ## Remove what was built
	rm -rf bin dist
