# make test-clients runs client libraries and frameworks through the proxy. It installs them from Debian and
# npm, and their current Python releases from conda-forge where micromamba is at hand.

CLIENTS := build/clients
CURRENT_PYTHON := $(if $(shell command -v micromamba),$(CLIENTS)/python/bin/python)

.PHONY: test-clients clients-e2e

test-clients:
	@$(call install_packages,build run clients)
	@$(MAKE) $(SUBMAKE_FLAGS) clients-e2e

clients-e2e: $(PROGRAM) $(CLIENTS)/package.json $(CURRENT_PYTHON)
	RINGWAY=$(PROGRAM) $(PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_ARGS) tests/clients

$(CLIENTS)/package.json: tests/clients/package.json
	@node -e 'process.exit(+(parseInt(process.versions.node) < 20))' || \
		{ echo "The JavaScript clients need Node.js 20 or later, and npm." >&2; exit 1; }
	@mkdir -p $(@D)
	cp $< $@
	cd $(@D) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund

$(CLIENTS)/python/bin/python:
	micromamba create -y -q -p $(abspath $(CLIENTS)/python) -c conda-forge python=3.13 celery django redis-py rq
