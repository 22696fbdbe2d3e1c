PYTHON ?= python3
BIN := .venv/bin
# Debian keeps the Mosquitto broker where an ordinary user's PATH does not look.
export PATH := $(PATH):/usr/sbin

.PHONY: demo test lint mutants planted endurance fuzz bench devices vectors constraints

demo: .venv/with-demo
	$(BIN)/edge demo

test: .venv/with-dev
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# FILES names files or folders to mutate; by default, all of edge/authority and edge/control.
mutants: .venv/with-dev
	nice -n 19 $(BIN)/python -m tests.mutation $(MUTANTS_ARGS) $(FILES)

# Plants faults in copies of the daemon, one at a time, and shows that the simulation catches each.
planted: .venv/with-dev
	nice -n 19 $(BIN)/python -m tests.planted $(FAULTS)

# The long forms of tests/endurance. Each prints its figures.
endurance: .venv/with-dev
	nice $(BIN)/pytest tests/endurance --long --capture=no $(PYTEST_ARGS)

FUZZ_S ?= 600
fuzz: .venv/with-fuzz
	nice $(BIN)/python -m tests.fuzz .fuzz_cache -max_total_time=$(FUZZ_S) $(FUZZ_ARGS)

bench: .venv/with-dev
	$(BIN)/edge bench --daemon-s 120 --buses-s 30 --flood-s 120 --revoke-s 60 --daily-s 2700

# Writes docs/devices.md from the shipped profiles.
devices: .venv/with-dev
	$(BIN)/python -m tests.site.devices_page

# Writes docs/vectors.md.
vectors: .venv/with-dev
	$(BIN)/python -m tests.wire.vectors_page

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/with-%: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
