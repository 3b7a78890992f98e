PYTHON ?= python3
BIN := .venv/bin
# uv ignores pip's settings, such as a mirror. To use those: make INSTALL=".venv/bin/pip install"
INSTALL ?= $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode

.PHONY: book recorded test test-all test-gpu lint bench

book: .venv/installed
	$(BIN)/robustbook build $(ARGS)

recorded: .venv/installed
	$(BIN)/robustbook build --recorded $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/nbstripout --verify notebooks/*.ipynb book/*.ipynb
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not system"

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile -m system

# It installs nothing. Without the tools that `make test` puts in .venv, it takes the machine's own Python and PyTorch.
test-gpu:
	$(if $(wildcard .venv/installed-dev),$(BIN)/python,$(PYTHON)) -m tests.gpu $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(INSTALL) -r requirements.txt -r requirements-dev.txt
	touch $@
