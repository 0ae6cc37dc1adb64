PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-all test-lowest lint bench bench-quick gpu-check gpu-wheels generated constraints

demo: .venv/installed
	$(BIN)/bia run quickstart

SIDE_BY_SIDE := $(BIN)/pytest --numprocesses 2 --dist loadfile
# Each of these starts a cluster or a stack of services, which needs both cores.
CLUSTER_TESTS := tests/cluster tests/scheduled/test_stack.py

test: .venv/installed-dev
	$(SIDE_BY_SIDE) -m 'not slow'

test-slow: .venv/installed-dev
	$(SIDE_BY_SIDE) -m 'slow and not exhaustive' $(addprefix --ignore=,$(CLUSTER_TESTS))
	$(BIN)/pytest -m slow $(CLUSTER_TESTS)

test-all: test test-slow test-lowest
	$(SIDE_BY_SIDE) -m exhaustive

test-lowest: .venv/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" .ci/lowest

# These two install nothing into .venv, so that they work on a machine with no network.
ANY_PYTHON := $(if $(wildcard .venv/installed-dev),$(BIN)/python,$(PYTHON))

gpu-check:
	$(ANY_PYTHON) -m benchmarks.gpu_check $(OPTIONS)

gpu-wheels:
	$(ANY_PYTHON) -m benchmarks.gpu_check.wheels $(OPTIONS)

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed $(OPTIONS)

bench-quick: .venv/installed
	$(BIN)/python -m benchmarks.speed --quick $(OPTIONS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The recipes' JSON Schema, and the reference that is made from it.
generated: .venv/installed
	$(BIN)/python -m tools

# Run it after upgrading in .venv, once the tests pass. torch chooses its own CUDA packages, which differ by build.
constraints:
	(echo '# The versions that the tests pass with, on Linux and Python 3.11: pip install -c constraints.txt'; \
	 $(BIN)/pip freeze --exclude-editable | grep -vE '^(cuda-|nvidia-|triton==)') > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
