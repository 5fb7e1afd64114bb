# make book [COHORT=simulated|nhanes|hallmarks|adni|study.yml] [DATA=dir] [SCALE=smoke|laptop|paper]
#           [ONLY=notebook] [SET="key=value ..."] [OUT=dir] [IMAGES=dir] [SCHEDULER=address]
#           [REPLACE=1]
# make fetch and make lab take the same choices.
# make test
# make bench [ONLY=name]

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
	$(call option,out,OUT) $(call option,images,IMAGES) $(call option,scheduler,SCHEDULER) \
	$(if $(filter 1 yes true,$(call given,REPLACE)),--replace) \
	$(foreach change,$(call given,SET),--set $(call quote,$(change)))

# Installs the extra $(1) unless the packages $(2) are there.
extra = $(PY) $(HAS) $(2) 2>/dev/null \
	|| $(PY) -m pip install --quiet --constraint constraints.txt --editable '.[$(1)]' >&2
DASK = $(if $(call given,SCHEDULER),$(call extra,dask,distributed))

.PHONY: book fetch lab test bench

book fetch: $(ENVIRONMENT)
	@$(DASK)
	@$(PY) -m monosem $@ $(CHOICES) $(call option,only,ONLY)

lab: $(ENVIRONMENT)
	@$(DASK)
	@$(PY) -m monosem lab $(CHOICES)

test: $(ENVIRONMENT)
	@$(call extra,test,beautifulsoup4 distributed hatchling hypothesis import-linter mypy \
		playwright pytest pytest-xdist ruff types-PyYAML umap-learn)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(PY) -c 'from importlinter.cli import lint_imports_command; lint_imports_command()'
	OMP_NUM_THREADS=1 $(PY) -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

bench: $(ENVIRONMENT) $(if $(MONOSEM_PEERS),,.venv-peers/installed)
	@$(PY) -m benchmarks $(foreach name,$(call given,ONLY),$(call quote,$(name)))

.venv-peers/installed: benchmarks/peers.txt
	@echo "Installing the peers into .venv-peers." >&2
	@$(PYTHON) -m venv --clear .venv-peers
	@.venv-peers/bin/python -m pip install --requirement $< >&2
	@touch $@

.venv/installed: pyproject.toml constraints.txt hatch_build.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("monosem needs Python 3.11 or later. Name one with PYTHON=.")'
	@echo "Installing into .venv. This takes a few minutes, once." >&2
	@$(PYTHON) -m venv .venv
	@$(PY) -m pip install --constraint constraints.txt --editable . >&2
	@touch $@
