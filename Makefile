PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
COMPILE := $(UV) pip compile --quiet --universal --no-header
BUILD := PYTHONPATH=devkit $(BIN)/python -m finch_devkit.project.build
HANDLERS := $(foreach name,Health Invoke Poll Messages Cancel Direct Worker Callback,build-$(name)Function)
# Most of these tests start a local stack or a process of their own, so `make test` leaves them out.
COMMAND_TESTS := tests/check tests/demo tests/orders tests/try
# Each worker takes a whole file, so that a module's fixtures start once.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
# Leaves out the repeats, which `make test-long` runs.
SHORT := -m "not long"
# SAM stops if samconfig.toml names a profile that this machine lacks, as GitHub's runners do.
NO_ACCOUNT := --config-env none
# A variable counts only when it is typed after `make`, never when the shell happens to have it.
option = $(if $(filter command line,$(origin $2)),$1 "$$$2")
NEW_SEED = $(shell $(BIN)/python -c "import random; print(random.randrange(10**6))")

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export SAM_CLI_TELEMETRY := 0
# Only a deploy has any use for an EC2 role.
demo dev test-agent test build invoke validate test-commands test-slow test-deploy test-long test-crewai test-real-model bench soak pairs: export AWS_EC2_METADATA_DISABLED := true

.PHONY: help setup demo dev test-agent test lock-agent build deploy invoke
.PHONY: tools sam lint validate test-commands test-slow test-deploy test-long test-crewai test-real-model bench soak pairs lock
.PHONY: build-RuntimeLayer build-AgentLayer $(HANDLERS)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-15s %s\n", $$1, $$2}' Makefile

setup: .venv/installed ## Install finch-agent and your agent's packages into .venv

demo: setup ## Play Finch against your agent, on this machine
	@$(BIN)/finch-agent demo

dev: setup ## Serve your agent and its console, on this machine
	@$(BIN)/finch-agent dev

test-agent: setup ## Run your agent's tests, in seconds
	$(BIN)/pytest agent

test: setup ## Run your agent's tests and the template's
	$(PYTEST) $(SHORT) $(addprefix --ignore ,$(COMMAND_TESTS) tests/slow tests/deploy)

# With the fewest forks, this machine's Python and Lambda's get the same version of each package.
lock-agent: | $(UV) ## Pin the packages in agent/requirements.in
	$(COMPILE) --python-version 3.11 --fork-strategy fewest agent/requirements.in -c layers/runtime/requirements.txt -o agent/requirements.txt
	@$(BUILD) lock

build: setup sam ## Build into .aws-sam/build, check the size and import the built agent
	@$(BUILD) all

deploy: setup sam ## Check, build and deploy to AWS: make deploy [ENV=name] [STACK=name]
	@$(BIN)/python -m finch_devkit.project.deploy $(call option,--env,ENV) $(call option,--stack,STACK) $(call option,--take-over,TAKE_OVER)

invoke: setup $(if $(EVENT),build) ## Run a sample event with `sam local invoke`: make invoke [EVENT=name]
	@$(BIN)/finch-agent event $(EVENT) --invoke

tools: .venv/installed-slow ## Install what validate, test-slow, test-deploy and test-long need
	@bash .ci/tools

lint: setup ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: sam ## Lint template.yaml and agent/resources.yaml
	env sam validate $(NO_ACCOUNT) --lint --region us-east-1 --template template.yaml
	env sam validate $(NO_ACCOUNT) --lint --region us-east-1 --template agent/resources.yaml

test-commands: setup ## Test the commands that check, demo, try, show and replay orders
	$(PYTEST) $(SHORT) $(COMMAND_TESTS)

# Three workers for two cores, since many of these tests wait out a real time limit.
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
	for each in requirements/tools/*.in; do $(COMPILE) --python-version 3.13 --no-annotate $$each -o $${each%.in}.txt || exit; done

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements/dev.txt uv

.venv/installed: pyproject.toml requirements/dev.txt agent/requirements.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements/dev.txt -e .
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r agent/requirements.txt
	@$(BIN)/python -m compileall -q devkit layers/runtime
	@touch $@

.venv/installed-slow: requirements/slow.txt .venv/installed
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements/slow.txt
	@touch $@

sam: | $(UV)
	@command -v sam >/dev/null || bash .ci/tools sam

# `sam build` runs these, one for each resource in template.yaml.
build-RuntimeLayer: | $(UV)
	@$(BUILD) runtime "$$ARTIFACTS_DIR"

build-AgentLayer: | $(UV)
	@$(BUILD) agent "$$ARTIFACTS_DIR"

$(HANDLERS): | $(UV)
	@$(BUILD) handlers "$$ARTIFACTS_DIR"
