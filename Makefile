PYTHON ?= python3
BIN := .venv/bin
# Debian keeps the Mosquitto broker where an ordinary user's PATH does not look.
export PATH := $(PATH):/usr/sbin

.PHONY: demo test lint bench constraints

demo: .venv/installed
	$(BIN)/edge demo

test: .venv/installed
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/edge bench --daemon-s 60

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
