# make test and make demo need only Go. make lint also needs golangci-lint.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
# The race detector needs a C compiler, which a fresh machine may lack.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# SOAK is the number of random fault schedules that make soak runs.
SOAK ?= 2000

# Builds the control plane once, and says so, unless KUBEBUILDER_ASSETS names one.
WITH_CONTROL_PLANE = KUBEBUILDER_ASSETS="$$(sh tools/controlplane/build.sh)" && export KUBEBUILDER_ASSETS &&

.PHONY: build dist test test-short test-charts test-flux lint demo soak bench docs

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/gpufleet ./cmd/gpufleet

dist:
	$(GO) run ./tools/dist

# Ends with a list of the tests that were skipped, and why.
test:
	@$(WITH_CONTROL_PLANE) $(GO) tool gotestsum -- $(RACE) -timeout 40m ./...

# Needs no control plane and no other program.
test-short:
	$(GO) test -short ./...

# Runs the tests that use Helm with NVIDIA's own charts, which helm pull has put in GPUFLEET_CHARTS.
# test/e2e/releases_test.go lists the releases. Run it with Helm 3 and with Helm 4 in PATH.
test-charts:
	@test -d "$(GPUFLEET_CHARTS)" || { echo "set GPUFLEET_CHARTS to a folder with NVIDIA's charts"; exit 1; }
	@command -v helm >/dev/null && command -v kubectl >/dev/null || { echo "helm and kubectl are needed"; exit 1; }
	@$(WITH_CONTROL_PLANE) GPUFLEET_CHARTS="$(abspath $(GPUFLEET_CHARTS))" $(GO) test -tags charts -count 1 -timeout 30m -run '^Test(Adoption|InstallScript.*|Tutorial|Status|Charts.*)$$' ./test/e2e
	@GPUFLEET_CHARTS="$(abspath $(GPUFLEET_CHARTS))" $(GO) test -tags charts -count 1 -run AgreeWithTheCharts ./internal/analysis/change ./internal/trust/chart ./internal/trust/deployed

# Has Flux's own controllers install those charts. They are built once, which takes about as long as the control plane.
test-flux:
	@test -d "$(GPUFLEET_CHARTS)" || { echo "set GPUFLEET_CHARTS to a folder with NVIDIA's charts"; exit 1; }
	@command -v helm >/dev/null && command -v kubectl >/dev/null || { echo "helm and kubectl are needed"; exit 1; }
	@$(WITH_CONTROL_PLANE) flux="$$(sh tools/flux/build.sh)" && \
		GPUFLEET_FLUX="$$flux" GPUFLEET_CHARTS="$(abspath $(GPUFLEET_CHARTS))" $(GO) test -tags flux -count 1 -timeout 30m -run '^TestFlux' ./test/e2e

lint:
	@unformatted="$$(gofmt -l .)"; test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	$(GO) vet -tags charts,flux ./...
	$(GOLANGCI_LINT) run

# Run from its own folder, a test has the terminal to itself.
demo:
	@$(WITH_CONTROL_PLANE) cd test/e2e && $(GO) test -run '^TestDemo$$' -show

soak:
	@$(WITH_CONTROL_PLANE) GPUFLEET_SOAK=$(SOAK) $(GO) test -timeout 0 -run Random ./internal/live/apply ./test/e2e

bench:
	@$(WITH_CONTROL_PLANE) $(GO) run ./tools/bench $(ONLY)

docs:
	$(GO) test ./internal/ui/cli -run Docs -update
