PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
COMMA := ,
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadgroup

# The matrices are small, so extra BLAS threads only add overhead; the benchmarks rely on it too.
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1

.PHONY: serve setup book pdf chromium firefox lint checks test test-full bench lock

serve: setup
	$(BIN)/pkteach book _build/html --serve

setup: .venv/installed

.venv/installed: .python-version hatch_build.py pyproject.toml requirements.txt
	$(PYTHON) -c "import sys; sys.version_info < ($(subst .,$(COMMA),$(PYTHON_VERSION))) and sys.exit('PYTHON must be $(PYTHON_VERSION) or later; got ' + sys.version)"
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.txt -e .
	touch $@

# BOOK_URL is where the site will be published, for the line that installs pkteach from it.
book: setup
	$(BIN)/pkteach book _build/html --url "$(BOOK_URL)"

pdf: book chromium
	$(BIN)/python -m tools.pdf _build/html _build/pkteach.pdf

chromium: setup
	@if command -v chromium || command -v chromium-browser; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		apt-get update -qq && apt-get install -y -qq chromium; \
	else $(BIN)/playwright install chromium; fi

firefox:
	@if command -v firefox-esr || command -v firefox; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		apt-get update -qq && apt-get install -y -qq firefox-esr; \
	else echo "make test-full needs firefox or firefox-esr on PATH"; exit 1; fi

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# mypy uses one core for minutes, so the book is built beside it.
checks: chromium
	$(MAKE) --jobs 2 lint book

test: checks
	$(PYTEST)

test-full: firefox checks
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent \
		pkteach/cli pkteach/course pkteach/site
	$(PYTEST) -m "slow or not slow" --cov pkteach --cov-report term:skip-covered

bench: book chromium
	@Rscript -e 'library(nlme); library(lme4)' || { echo "make bench needs R with nlme and lme4"; exit 1; }
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.population
	$(BIN)/python -m benchmarks.schedules
	$(BIN)/python -m benchmarks.false_alarms
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.waits
	$(BIN)/python -m benchmarks.browser
	$(BIN)/python -m benchmarks.notebooks
	$(BIN)/python -m benchmarks.grading

# Versions only, with no addresses, so that any package index will do.
lock:
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.13 --no-header --no-annotate \
		--extra all --group dev pyproject.toml -o requirements.txt
