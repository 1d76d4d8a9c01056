# Each target sets up what it needs. To choose the interpreter: make PYTHON=python3.13 VENV=.venv-3.13
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
DEV := $(VENV)/.installed-dev
UV := .uv
PEER := .venv-sb3
# From Python 3.12 on, its own pins cannot be met: pyproject.toml lists what it needs.
TF_AGENTS := --no-deps tf-agents==0.19.0
DEMO_RUN := runs/demo

.PHONY: install demo test test-slow lint docs constraints peer benchmark-atari

install: $(DEV)

demo: $(READY)
	$(BIN)/python -m launch.train --gin_file=bandit/tuned.gin --gin_file=bandit/demo.gin \
		--root_dir=$(DEMO_RUN)
	$(BIN)/python -m launch.report $(DEMO_RUN) --metric=eval_regret --output=reports/demo
	$(BIN)/python -m launch.evaluate --policy=$(DEMO_RUN) --episodes=10000 --untrained

test: $(DEV)
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m "not slow"

test-slow: $(DEV)
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m slow

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(DEV)
	$(BIN)/python docs/generate.py

peer: $(PEER)/.installed

benchmark-atari: $(READY) peer
	$(BIN)/python -m benchmarks.atari_speed --peer_python=$(PEER)/bin/python

$(PEER)/.installed: | $(BIN)/python
	$(BIN)/python -m venv $(PEER)
	$(PEER)/bin/python -m pip install --quiet torch==2.13.0 stable-baselines3==2.9.2 \
		ale-py==0.12.1 opencv-python-headless box2d pygame-ce ortools==9.15.6755 \
		highway-env minatar minigrid popgym cython
	touch $@

# Needs uv. Moves every pin to the newest version that pyproject.toml allows.
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.10 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m pip install --quiet $(TF_AGENTS)
	touch $@

$(DEV): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --quiet $(TF_AGENTS)
	touch $@ $(READY)

# Only 3.10 and 3.11 have Reverb, so they come first.
$(BIN)/python:
	@for python in $(or $(PYTHON),python3.11 python3.10 python3 python3.13 python3.12); do \
		if $$python -c 'import sys, ensurepip; sys.exit(not (3, 10) <= sys.version_info < (3, 14))' \
			2>/dev/null; then echo "Creating $(VENV) with $$python"; exec $$python -m venv $(VENV); fi; \
	done; \
	if [ -n "$(PYTHON)" ]; then echo "$(PYTHON) is no Python 3.10 to 3.13 with venv."; exit 1; fi; \
	echo "TensorFlow needs Python 3.10 to 3.13, and none was found. uv will fetch one."; \
	command -v uv >/dev/null || python3 -m pip install --quiet --upgrade --target $(UV) uv; \
	PATH="$$PATH:$(CURDIR)/$(UV)/bin"; exec uv venv --seed --python 3.11 $(VENV)
