# Everything runs in a virtual environment that is made on first use.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-lowest lint install-check container-check lock spec

demo: $(VENV)/.installed
	$(BIN)/pedecure --demo demo

test: $(VENV)/.installed-test
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n auto

# The oldest versions that setup.cfg allows. The oldest matplotlib warns under a newer pyparsing.
test-lowest: $(VENV)/.installed-lint
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct --editable '.[test]' 'pyparsing==3.2.*'
	PATH="$(abspath $(VENV)/lowest/bin):$$PATH" pytest -n auto

install-check: $(VENV)/.installed-lint
	PATH="$(abspath $(BIN)):$$PATH" .ci/installs

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

# Build the image, run it under Docker or podman and Apptainer, and compare it with a native run.
container-check: $(VENV)/.installed
	$(BIN)/python container/check.py $(CHECK)

# The image's packages. Pins that still fit setup.cfg are kept; add UPGRADE=--upgrade to renew them.
# docopt has no wheel, and serves only the command line of a package that pybids uses.
lock: $(VENV)/.installed-lint
	$(BIN)/uv pip compile --quiet setup.cfg --extra dask --python-version 3.13 --python-platform linux \
		--no-emit-package docopt --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock $(UPGRADE)

# The files that are generated from the argument parser.
spec: $(VENV)/.installed
	$(BIN)/pedecure --bids-exec-spec >bids_spec/pedecure.json
	$(BIN)/python -m pedecure.cli.reference >docs/options.md

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
