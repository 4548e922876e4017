# The tools that come from PyPI and npm. Builds in different directories share them.

TOOLS ?= build

VENV := $(TOOLS)/venv
VENV_READY := $(VENV)/installed
PYTHON := $(VENV)/bin/python
PACKAGES_python := python3 python3-venv
PACKAGES_test += $(PACKAGES_python)

$(VENV_READY): requirements-dev.txt
	$(call print_step,PIP,$(VENV))scripts/make-venv $(VENV) $<

# Debian's npm conflicts with Node.js from other sources, which includes its own npm.
PACKAGES_lint += $(if $(shell command -v npm),,npm)
TSC := $(TOOLS)/node/node_modules/.bin/tsc

$(TSC): package.json package-lock.json
	@mkdir -p $(TOOLS)/node && cp $^ $(TOOLS)/node
	$(call print_step,NPM,$(TOOLS)/node)npm ci --prefix $(TOOLS)/node --loglevel=error --ignore-scripts \
		--no-audit --no-fund >/dev/null && touch $@
