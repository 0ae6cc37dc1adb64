PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench bench-quick

demo: .venv/installed
	$(BIN)/bia run quickstart

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

test-all: test
	$(BIN)/pytest -m slow

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed $(OPTIONS)

bench-quick: .venv/installed
	$(BIN)/python -m benchmarks.speed --quick $(OPTIONS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/installed
