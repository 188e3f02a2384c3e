# Each target sets up what it needs in .venv. Python 3.11 or later: make lab PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

export PATH := $(PATH)$(if $(CUDA_HOME),:$(CUDA_HOME)/bin):/usr/local/cuda/bin
HAS_GPU := $(shell export PATH="$(PATH)"; nvidia-smi -L >/dev/null 2>&1 && command -v nvcc)
GPU := $(if $(HAS_GPU),.venv/gpu.done)

.PHONY: lab demo test lint notebooks

lab: .venv/base.done $(GPU)
	$(BIN)/trtkit lab $(ARGS)

demo: .venv/base.done
	$(BIN)/trtkit infer $(ARGS)

test: .venv/test.done $(GPU)
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check trtkit tests scripts
	$(BIN)/mypy

notebooks: .venv/test.done $(GPU)
	$(BIN)/python scripts/make_notebooks.py $(ARGS)

.venv/base.done: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("trtkit needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time takes a minute or two."
	$(INSTALL) .
	@touch $@

.venv/test.done: .venv/base.done
	$(INSTALL) '.[test]'
	@touch $@

# A failure leaves no marker, so the next run tries again. The CPU backend works meanwhile.
.venv/gpu.done: .venv/base.done
	{ $(INSTALL) '.[tensorrt]' || $(INSTALL) '.[rtx]'; } && touch $@ \
	    || echo "The GPU packages did not install, so the CPU will be used. See $(BIN)/trtkit doctor."
