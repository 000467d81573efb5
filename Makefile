PYTHON ?= python3
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

CLASSROOM ?= classroom
MASTERS ?= assignments
TIME_LIMIT ?= 180
MEMORY_LIMIT ?= 2000
# Only the command line can set these, not a variable of the environment.
SANDBOX := yes
TORCH :=

.PHONY: book slides pdf notebooks lab assignments grade test rates test-values test-colab lint lock install kernels clean

# --all reads every page again, so that a warning fails a rerun too. Cell outputs stay cached.
book: kernels
	$(BIN)/jupyter-book build . -W --keep-going --all

# Convert the built pages into _build/slides/ and _build/book.pdf. The PDF needs Chromium or Chrome.
slides pdf: book
	$(BIN)/python -m export $@

# Does nothing when .venv is up to date. TORCH=cpu leaves out the GPU libraries, and is remembered.
install:
	@$(PYTHON) scripts/install.py $(if $(TORCH),--torch $(TORCH))

# Compiles the package's inner loops, unless they are cached, so that no notebook has to.
kernels: install
	$(BIN)/python -m scripts.precompile

# Renews both lock files, and .venv with them.
lock: install
	$(BIN)/python -m scripts.lock

# Writes notebooks/, and leaves alone any notebook there that has been edited or run.
notebooks: install
	$(BIN)/python -m edition

lab: notebooks kernels
	$(ONE_THREAD) $(BIN)/jupyter lab notebooks --LabApp.app_settings_dir=.binder/settings \
	  --LabApp.default_url=/lab/tree/00-start-here.ipynb

assignments grade: kernels
	$(BIN)/python -m course $@ --masters "$(MASTERS)" --classroom "$(CLASSROOM)" \
	  --time-limit $(TIME_LIMIT) --memory-limit $(MEMORY_LIMIT) --sandbox $(SANDBOX)

test: kernels
	$(ONE_THREAD) $(BIN)/python -m pytest -n auto --dist worksteal -ra $(TESTS)

# How often both estimators are right, wrong or decline, by kind of experiment. It takes minutes.
CASES ?= 6
SEED ?= 0
rates: kernels
	$(ONE_THREAD) $(BIN)/python benchmarks/heat_rates.py --cases $(CASES) --first-seed $(SEED)
	$(ONE_THREAD) $(BIN)/python benchmarks/source_rates.py --sites $(CASES) --first-seed $(SEED)

# Runs each chapter's notebook with its values at the first suggestion, and at the second.
# CHAPTERS="1 9" runs only those.
test-values: install
	$(ONE_THREAD) CHAPTERS="$(CHAPTERS)" $(BIN)/python -m pytest -n auto --dist worksteal -v \
	  --durations 0 tests/book/suggested_values.py

# The package on Colab's Python, with Colab's versions of the libraries. Its Matplotlib makes calls
# that its pyparsing has deprecated.
test-colab: PYTHON = python3.13
test-colab:
	$(PYTHON) -m venv --clear --upgrade-deps .venv-colab
	.venv-colab/bin/python -m pip install -c tests/colab-constraints.txt --group test -e ".[chapters,dask]"
	.venv-colab/bin/python -m scripts.precompile
	$(ONE_THREAD) .venv-colab/bin/python -m pytest -n auto --dist worksteal helpers tests \
	  --ignore tests/book --ignore tests/course --ignore tests/test_build.py \
	  -W ignore::pyparsing.warnings.PyparsingDeprecationWarning

# ruff reads notebooks but not MyST, so the chapters and assignments are converted for it.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude '*.md' .
	for page in $$(grep -rl '{code-cell}' book assignments --include='*.md' --exclude-dir='.*' --exclude-dir=handouts); do \
	  $(BIN)/jupytext --quiet --to ipynb --output - $$page \
	    | $(BIN)/ruff check --quiet --stdin-filename $${page%.md}.ipynb || exit 1; \
	done
	$(BIN)/mypy

clean:
	rm -rf _build
	find helpers -name '*.nb[ic]' -delete
