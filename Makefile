PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench bench-quick generated constraints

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

# The recipes' JSON Schema, and the reference that is made from it.
generated: .venv/installed
	$(BIN)/python -m tools

# Run it after upgrading in .venv, once the tests pass.
constraints:
	(echo '# The versions that the tests pass with, on Linux and Python 3.11: pip install -c constraints.txt'; \
	 $(BIN)/pip freeze --exclude-editable) > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
