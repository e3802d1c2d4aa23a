# The targets for working on the template itself. Those for an agent are in starter/Makefile.
# Here the devkit is in the folder, so `sam build` needs only uv installed.
BUILD_NEEDS := .venv/bin/uv
include starter/Makefile
BUILD := PYTHONPATH=devkit $(BUILD)

# Most of these tests start a local stack or a process of their own, so `make test` leaves them out.
COMMAND_TESTS := tests/check tests/demo tests/orders tests/trial tests/try
# Three workers for two cores, since many tests wait out a real time limit.
# Each worker takes a whole file, so that a module's fixtures start once.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile
# Leaves out the repeats, which `make test-long` runs.
SHORT := -m "not long"
TEST := $(PYTEST) $(SHORT) $(addprefix --ignore ,$(COMMAND_TESTS) tests/slow tests/deploy)
TEST_TOOLS := -r requirements/dev.txt
NEW_SEED = $(shell $(BIN)/python -c "import random; print(random.randrange(10**6))")

test-commands test-slow test-deploy test-long test-crewai test-real-model bench soak pairs: export AWS_EC2_METADATA_DISABLED := true

.PHONY: tools lint test-commands test-slow test-deploy test-long test-crewai test-real-model bench soak pairs lock

setup: .venv/compiled

tools: .venv/installed-slow ## Install what validate, test-slow, test-deploy and test-long need
	@bash .ci/tools

lint: setup ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-commands: setup ## Test the commands that check, demo, try, show, replay and compare orders
	$(PYTEST) $(SHORT) $(COMMAND_TESTS)

test-slow: .venv/installed-slow ## Run the fault sweep, races, browser tests and examples
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(SHORT) tests/slow

test-deploy: setup ## Build, deploy to an emulator, install and fork
	$(PYTEST) $(SHORT) tests/deploy

test-long: tools ## Run the repeats that CI leaves out, with a new seed: make test-long [SEED=n]
	$(PYTEST) -m "long or hypothesis" $(or $(call option,--seed,SEED),--seed $(NEW_SEED)) tests

test-real-model: setup ## Run the frameworks against a small real model, on llama.cpp (1.2 GB)
	@bash .ci/tools frameworks llama
	$(BIN)/pytest -s tests/slow/frameworks/real_model.py

test-crewai: setup ## Build and import the largest agent that we know of. CI leaves this out
	$(BIN)/pytest --capture no tests/deploy/crewai_build.py

bench: setup build ## Measure speed and cost against the targets: make bench [ONLY=group] [ROUNDS=n]
	$(BIN)/python -m benchmarks.overhead --python "$$($(BUILD) python)" $(call option,--only,ONLY) $(call option,--rounds,ROUNDS)

soak: setup ## Run 1,000 tasks under faults: make soak [TASKS=n]
	$(BIN)/python -m benchmarks.soak $(call option,--tasks,TASKS)

pairs: setup ## Break a short task with every pair of faults
	$(BIN)/pytest --numprocesses auto --quiet tests/slow/every_pair.py

lock: | $(UV) ## Pin the template's own packages and tools
	$(COMPILE) --python-version 3.11 layers/runtime/requirements.in -o layers/runtime/requirements.txt
	$(COMPILE) --python-version 3.11 pyproject.toml requirements/dev.in -c layers/runtime/requirements.txt -o requirements/dev.txt
	$(COMPILE) --python-version 3.11 requirements/slow.in -c requirements/dev.txt -o requirements/slow.txt
	$(COMPILE) --python-version 3.11 --no-annotate requirements/frameworks.in -c requirements/dev.txt -o requirements/frameworks.txt
	for each in requirements/mcp/*.in; do $(COMPILE) --python-version 3.11 --no-annotate $$each -o $${each%.in}.txt || exit; done
	$(COMPILE) --python-version 3.13 --no-annotate tests/deploy/large/requirements.in -c layers/runtime/requirements.txt -o tests/deploy/large/requirements.txt
	for each in dbos framework large; do $(COMPILE) --python-version 3.13 --no-annotate requirements/bench/$$each.in -o requirements/bench/$$each.txt || exit; done
	for each in $(filter-out %/sam.in,$(wildcard requirements/tools/*.in)); do $(COMPILE) --python-version 3.13 --no-annotate $$each -o $${each%.in}.txt || exit; done
	@# These two are installed where AWS credentials can be had.
	$(COMPILE) --python-version 3.13 --no-annotate --generate-hashes requirements/tools/sam.in -o requirements/tools/sam.txt
	$(COMPILE) --python-version 3.13 --no-annotate --generate-hashes .github/requirements.in -c requirements/dev.txt -o .github/requirements.txt

# Under PYTHONDONTWRITEBYTECODE, every process of every test would compile the source again.
.venv/compiled: .venv/installed
	@$(BIN)/python -m compileall -q devkit layers/runtime
	@touch $@

.venv/installed-slow: requirements/slow.txt .venv/compiled
	$(INSTALL) -r requirements/slow.txt
	@touch $@
