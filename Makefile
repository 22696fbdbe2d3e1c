PYTHON ?= python3
BIN := .venv/bin
# Debian keeps the Mosquitto broker where an ordinary user's PATH does not look.
export PATH := $(PATH):/usr/sbin
# Without cached bytecode, every daemon that a test starts would compile its sources again.
unexport PYTHONDONTWRITEBYTECODE
# More than the cores, since many tests mostly wait. 0 runs them in one process.
WORKERS ?= 4
KERNELS := network-kernel plain-kernel bench-kernel

.PHONY: bytecode $(KERNELS) scenarios planted-scenarios namespaces
.PHONY: arm64-kernels test-arm64 bundle
.PHONY: demo test lint mutants planted endurance fuzz bench devices vectors constraints

demo: .venv/with-demo
	$(BIN)/edge demo

test: .venv/with-dev
	$(MAKE) --no-print-directory --silent --jobs=2 $(KERNELS)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=$(WORKERS) $(PYTEST_ARGS)

# These also fill Numba's cache, or every worker would compile the same at once.
network-kernel plain-kernel: .venv/with-dev
	$(BIN)/edge compile --only $(@:-kernel=) > /dev/null

bench-kernel: .venv/with-dev
	$(BIN)/python -c 'from hil.bench.exact_peer import compiled_find_nearest as build; build()'

# Of the tests and all that they import. An install compiles none, as most of it is never used.
bytecode: .venv/with-dev
	$(BIN)/pytest --collect-only > /dev/null || true  # `make test` reports any error

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases deploy
	$(BIN)/lint-imports

# FILES names files or folders to mutate; by default, all of edge/authority and edge/control.
mutants: .venv/with-dev
	nice -n 19 $(BIN)/python -m tests.mutation $(MUTANTS_ARGS) $(FILES)

# Plants faults in copies of the daemon, one at a time, and shows that the simulation catches each.
planted: .venv/with-dev
	nice -n 19 $(BIN)/python -m tests.planted $(FAULTS)

# Some of the same faults, against the shipped scenarios in real time.
planted-scenarios: .venv/with-dev
	$(BIN)/python -m tests.planted.by_scenario $(FAULTS)

# The long forms of tests/endurance. Each prints its figures.
endurance: .venv/with-dev
	nice $(BIN)/pytest tests/endurance --long --capture=no $(PYTEST_ARGS)

# Every shipped scenario, into hil-report/. CI runs the quick ones.
scenarios: .venv/with-dev
	$(BIN)/edge hil run --all

# The gateway, the plant and the broker as three hosts, with a partition and lost packets.
namespaces: .venv/with-dev
	$(BIN)/python -m tests.trial.namespaces

FUZZ_S ?= 600
fuzz: .venv/with-fuzz
	nice $(BIN)/python -m tests.fuzz .fuzz_cache -max_total_time=$(FUZZ_S) $(FUZZ_ARGS)

bench: .venv/with-dev
	$(BIN)/edge bench --daemon-s 120 --buses-s 30 --flood-s 120 --revoke-s 60 --daily-s 2700 --advice-s 30 \
	  --footprint-s 60 --soak-s 1800

ARM64_PYTHON := $(CURDIR)/.arm64/usr/bin/python
# One order end to end, then ONNX, the protocol and the kernel. None needs Numba, which is slow there.
ARM64_TESTS ?= tests/deploy/on_arm64.py \
  tests/advisors/test_vetting.py \
  tests/advisors/test_library.py::test_a_model_is_promoted_only_after_its_whole_time_in_shadow \
  tests/authority $(patsubst %,tests/wire/test_%.py,admission authority vectors) \
  $(filter-out %/test_lanes.py,$(wildcard tests/kernel/test_*.py)) \
  $(patsubst %,tests/control/test_%.py,frequency ladder limits permits restriction timers) \
  tests/network/test_limits.py \
  tests/control/test_compiled.py::test_the_compiled_step_does_what_its_source_says

arm64-kernels: .venv/with-dev
	$(BIN)/edge compile --arm64 > /dev/null

# Under qemu, with the cross-built kernels.
test-arm64: .arm64/ready arm64-kernels
	@PYTHONPATH=$(CURDIR):$(CURDIR)/.arm64/site OPENBLAS_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1 \
	  $(ARM64_PYTHON) -m pytest --numprocesses=2 --fail-on-skip $(PYTEST_ARGS) $(ARM64_TESTS)

# The checkout comes before the copy of it that this installs.
.arm64/ready: deploy/arm64-python.sh Makefile .venv/with-dev
	rm -rf .arm64
	deploy/arm64-python.sh .arm64
	$(BIN)/pip install --quiet --constraint constraints.txt --target .arm64/site --only-binary :all: \
	  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
	  --python-version "$$($(ARM64_PYTHON) -c 'import platform; print(platform.python_version())')" \
	  ".[train]" daqp hypothesis networkx power-grid-model pytest pytest-xdist scipy
	touch $@

# One file in dist/ that installs on a gateway with no internet. EXTRAS is a list such as model,iec104.
GATEWAY_PYTHON ?= 3.11
bundle: .venv/with-dev
	$(BIN)/python deploy/bundle.py --python $(GATEWAY_PYTHON) --extras "$(EXTRAS)"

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
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$*]"
	touch $@
