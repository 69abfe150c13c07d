# Every target sets up what it needs: a virtual environment in .venv, and test programs in a cache.
PYTHON ?= python3
PYTEST_ARGS ?= -n 3 --dist loadfile
# The comparison with a real Slurm runs with the pod tests, as it needs root and their images.
REAL_SLURM := tests/slurm/test_real.py
POD_ARGS ?= tests/pods $(REAL_SLURM)
BIN := .venv/bin
WITH_PROGRAMS := $(BIN)/python tools/with_programs.py

.PHONY: bundle test test-install test-pods pod-programs check docs benchmark benchmark-agent benchmark-records

bundle: .venv/.installed
	$(BIN)/trainstack bundle h100-eks-training -o bundle

test: .venv/.installed-dev
	$(WITH_PROGRAMS) pytest -m "not install" --ignore=$(REAL_SLURM) $(PYTEST_ARGS)

test-install: .venv/.installed-dev
	$(WITH_PROGRAMS) pytest -m install $(PYTEST_ARGS)

test-pods: pod-programs
	$(WITH_PROGRAMS) --pods pytest $(POD_ARGS)

pod-programs: .venv/.installed-dev .venv/sdk/.installed
	tests/pods/rig/install-packages.sh $(BIN)

check: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.installed-dev
	$(BIN)/python tools/generate_command_docs.py
	$(BIN)/python -m trainstack.lint.reference > docs/rules.md

benchmark: .venv/.installed-dev
	$(WITH_PROGRAMS) python tools/benchmark.py $(BENCHMARK_ARGS)

benchmark-agent: pod-programs
	$(WITH_PROGRAMS) --pods python tools/benchmark_agent.py $(BENCHMARK_ARGS)

benchmark-records: .venv/.installed-dev
	$(WITH_PROGRAMS) python tools/benchmark_records.py $(BENCHMARK_ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trainstack needs Python 3.11 or later: set PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q tools/trainstack
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q tools/trainstack
	@touch $@ .venv/.installed

# The Kubeflow SDK needs an older Kubernetes client than ours, so it has an environment of its own.
.venv/sdk/.installed: | $(BIN)/python
	$(BIN)/python -m venv .venv/sdk
	.venv/sdk/bin/python -m pip install --quiet --disable-pip-version-check kubeflow==0.5.0
	@touch $@
