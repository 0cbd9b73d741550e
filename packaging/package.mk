# Packages and installation. Included by the Makefile at the root.
ARCHES = amd64 arm64
FORMATS = deb rpm tar
PACKAGES = agent server
DIST = dist
PREFIX = /usr/local

COMMIT ?= $(shell test -e .git && git describe --always --abbrev=12 --exclude '*' --dirty=-modified || echo unknown)
LDFLAGS += -X highwater/internal/release.commit=$(COMMIT)

.PHONY: package image install test-packages

package: $(if $(filter server,$(PACKAGES)),assets) ## Build deb, rpm and tarballs into dist/; ARCHES=, FORMATS= and PACKAGES= pick fewer
	@LDFLAGS='$(LDFLAGS)' VERSION='$(VERSION)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' PACKAGES='$(PACKAGES)' packaging/package.sh '$(DIST)'

image: assets ## Build the server's container image into dist/, with no Docker; ARCHES= picks fewer
	@LDFLAGS='$(LDFLAGS)' VERSION='$(VERSION)' ARCHES='$(ARCHES)' packaging/image.sh '$(DIST)'

# Under sudo there is seldom a Go on the PATH, and root should not own the build, so what is built is installed.
install: $(if $(and $(SUDO_USER),$(wildcard bin/agentctl)),,build) ## Install into PREFIX (/usr/local), under DESTDIR if given
	@for package in $(PACKAGES); do packaging/stage.sh "$$package" bin bin '$(PREFIX)' '$(DESTDIR)' || exit; done
	@echo "Installed $$(bin/agentctl --version | cut -d ' ' -f 3-) in $(DESTDIR)$(PREFIX). Nothing was started."

test-packages: assets ## Check the rpm, the arm64 programs, the completions, and make install from a clone
	@scripts/package-deps.sh
	go test -tags packages -count 1 -timeout 30m -v ./packaging
