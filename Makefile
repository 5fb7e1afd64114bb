# make book [COHORT=simulated|nhanes|adni|study.yml] [DATA=dir] [SCALE=smoke|laptop|paper]
#           [ONLY=notebook] [SET="key=value ..."] [OUT=dir] [IMAGES=dir]
# make lab  takes the same choices. make test and make bench take none.

PYTHON ?= python3

# Use the active environment if monosem is installed there, and .venv otherwise.
HAS := -c 'import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))'
ifeq ($(shell $(PYTHON) $(HAS) monosem 2>/dev/null && echo yes),yes)
PY := $(PYTHON)
else
PY := .venv/bin/python
ENVIRONMENT := .venv/installed
endif

# Choices count only on make's command line: names such as DATA and OUT are common in a shell.
given = $(if $(filter command,$(origin $(1))),$(value $(1)))
quote = '$(subst ','\'',$(1))'
option = $(if $(call given,$(2)),--$(1) $(call quote,$(call given,$(2))))
CHOICES = $(call option,cohort,COHORT) $(call option,data,DATA) $(call option,scale,SCALE) \
	$(call option,out,OUT) $(call option,images,IMAGES) \
	$(foreach change,$(call given,SET),--set $(call quote,$(change)))

.PHONY: book lab test bench

book: $(ENVIRONMENT)
	@$(PY) -m monosem book $(CHOICES) $(call option,only,ONLY)

lab: $(ENVIRONMENT)
	@$(PY) -m monosem lab $(CHOICES)

test: $(ENVIRONMENT)
	@$(PY) $(HAS) hypothesis import-linter mypy pytest pytest-xdist ruff types-PyYAML 2>/dev/null \
		|| $(PY) -m pip install --quiet --constraint constraints.txt --editable '.[test]'
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(PY) -c 'from importlinter.cli import lint_imports_command; lint_imports_command()'
	OMP_NUM_THREADS=1 $(PY) -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

bench: $(ENVIRONMENT)
	@for script in benchmarks/*.py; do $(PY) $$script || exit; done

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("monosem needs Python 3.11 or later. Name one with PYTHON=.")'
	@echo "Installing into .venv. This takes a few minutes, once." >&2
	@$(PYTHON) -m venv .venv
	@$(PY) -m pip install --constraint constraints.txt --editable . >&2
	@touch $@
