# The first Python that Triton's NumPy 1.26 supports.
PYTHON ?= $(firstword $(foreach name,python3 python3.12 python3.11 python3.10,$(shell \
	$(name) -c 'import sys; (3, 10) <= sys.version_info < (3, 13) and print(sys.executable)' 2>/dev/null)))
BIN := .venv/bin
# A strict editable install links file by file, so it is redone when a folder gains or loses one.
SOURCES := pyproject.toml $(shell find cli client core export model serving -type d ! -name __pycache__)

.PHONY: demo test

demo: .venv/all.installed
	$(BIN)/monolift demo $(if $(KITTI),"$(KITTI)")

test: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

$(BIN)/pip:
	$(or $(PYTHON),$(error Monolift needs Python 3.10, 3.11 or 3.12. Install one, or set PYTHON)) -m venv .venv

.venv/%.installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]' --config-settings editable_mode=strict
	touch $@
