PYTHON ?= python3
BIN := .venv/bin
# Installed first and by version, so that pip takes a CPU build where its index or links offer one.
TORCH ?= torch==2.13.0

# The oldest versions that pyproject.toml allows, which are a hosted notebook's.
FLOORS := .venv/floors
OLDEST := scikit-learn==1.6.1 pandas==2.2.2 rich==13.9.4 numpy==2.0.2 scipy==1.13.1 matplotlib==3.10.0 \
	pyarrow==18.1.0 joblib==1.5.0
FLOOR_TOOLS := pytest pytest-xdist hypothesis catboost imbalanced-learn lightgbm openpyxl polars skops skorch \
	statsmodels xgboost-cpu
FLOOR_TESTS := tests/estimators tests/analysis tests/saved tests/cli/test_commands.py tests/io/test_tables.py \
	tests/api/test_diagnose.py tests/execution/test_executor.py tests/execution/test_fast_paths.py

# Each core has a test worker already, and OpenMP threads that compete with those spend minutes spinning.
test floors: export OMP_NUM_THREADS := 1

.PHONY: demo test lint floors

demo: .venv/.core
	$(BIN)/whyfit demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

floors: $(FLOORS)/.ready
	PYTHONPATH=$(CURDIR)/src $(FLOORS)/bin/pytest -q -n auto --dist worksteal $(FLOOR_TESTS)

$(FLOORS)/.ready: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/pip install -q --no-compile $(TORCH) $(OLDEST) $(FLOOR_TOOLS) .
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q $(TORCH)
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/.core
