PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
COMMA := ,
export FOLDER IMPORT

.PHONY: run test lint format docs

run: .venv/ready
	@if [ -n "$$IMPORT" ]; then $(BIN)/ebbtide import $$IMPORT; fi
	@if [ -n "$$FOLDER$$IMPORT" ]; then $(BIN)/ebbtide plan $${FOLDER:+"$$FOLDER"}; else $(BIN)/ebbtide demo; fi

# Three even on two cores, since many tests wait for a server. The daemon analyses at the lowest priority, so at any
# higher one the other workers would starve its tests of CPU time.
test: .venv/ready-test
	nice -n 19 $(BIN)/pytest -q --numprocesses 3

lint: .venv/ready-lint .venv/ready-ocr .venv/ready-photos .venv/ready-postgres .venv/ready-rdf .venv/ready-remote .venv/ready-web
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/ready-lint
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

# Regenerates the reference pages from the code, and builds the manual in site/.
docs: .venv/ready-docs
	$(BIN)/python docs/generate_reference.py
	$(BIN)/mkdocs build --strict

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q engine adapters
	@touch $@

# One extra, or several with commas between them. durable-rules calls a function by a name that Python has dropped.
.venv/ready-%: export CPPFLAGS += $(if $(findstring durable,$@),-DPyEval_CallObject=PyObject_CallObject)
.venv/ready-%: .venv/ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@ $(addprefix .venv/ready-,$(subst $(COMMA), ,$*))
