# Every target installs what it needs into .venv first. ARGS goes to the command: make up ARGS="--policy greedy"
PYTHON ?= python3
BIN := .venv/bin
IN_PARALLEL := --numprocesses 3 --dist loadfile --no-loadscope-reorder

# pip names each package as it gets to it, which shows that it is still at work.
define install
@echo "Installing offramp and its dependencies into .venv. The first time, this takes a minute or more." >&2
$(BIN)/pip install --editable '$(1)' >&2
endef

.PHONY: up setup train-setup test test-all test-cluster lint docs generated check-package check-wheels check-lower-bounds

up: setup
	@echo "Starting the services. The dashboard's URL will follow." >&2
	@$(BIN)/offramp up $(ARGS)

setup: .venv/.base
train-setup: .venv/.train

test: .venv/.dev
	scripts/prepare_tests.sh --no-containers
	$(BIN)/pytest $(IN_PARALLEL) -m 'not slow' $(ARGS)

# Also long trainings, killed processes, Compose, Ray and the manual's commands.
test-all: .venv/.dev
	scripts/prepare_tests.sh
	$(BIN)/pytest $(IN_PARALLEL) $(ARGS)

# On the cluster that OFFRAMP_TEST_KUBECONFIG names. docs/how-to/kubernetes.md says what it must have.
test-cluster: .venv/.dev
	scripts/install_helm.sh
	$(BIN)/pytest tests/test_cluster.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A warning fails it, as a link to a missing page or heading gives one.
docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir .cache/doctrees docs dist/docs
	@echo "Open dist/docs/index.html." >&2

# After an edit to a .proto file, a scenario's key, a command's option or a public docstring.
generated: .venv/.dev
	$(BIN)/python scripts/generate_stubs.py
	$(BIN)/offramp schema > scenario.schema.json
	$(BIN)/python scripts/generate_reference.py

check-package: setup
	scripts/check_package.sh

check-wheels: .venv/.dev
	scripts/check_wheels.sh

# After a change to a dependency's bound, or to what the code asks of it. It runs all tests again, so CI leaves it out.
check-lower-bounds: .venv/.dev
	scripts/prepare_tests.sh
	scripts/check_lower_bounds.sh $(IN_PARALLEL) $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "offramp needs Python 3.11 to 3.14; set PYTHON=")'
	@echo "Making a virtual environment in .venv." >&2
	@$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(call install,.)
	@touch $@

.venv/.train .venv/.docs .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/pip
	$(call install,.[$*])
	@touch $@ .venv/.base
