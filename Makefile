# Each target sets up what it needs in .venv. Python 3.11 or later: make lab PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

# The marker names the driver, so that a new one gets its packages chosen again.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -Eom1 '^[0-9]+')
NVIDIA := .venv/nvidia$(DRIVER).done

.PHONY: lab demo test lint notebooks

lab: $(NVIDIA)
	$(BIN)/trtkit lab $(ARGS)

demo: .venv/base.done
	$(BIN)/trtkit infer $(ARGS)

test: .venv/test.done $(if $(DRIVER),$(NVIDIA))
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check trtkit tests scripts
	$(BIN)/mypy

notebooks: .venv/test.done $(if $(DRIVER),$(NVIDIA))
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
$(NVIDIA): .venv/base.done
	$(BIN)/python -m trtkit.install && touch $@ \
	    || echo "Going on without it. $(BIN)/trtkit doctor says what works."
