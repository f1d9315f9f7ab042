PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
CPP := $(filter %pp,$(SOURCES)) $(wildcard benchmarks/*.cpp)
ISA = $(subst avx512,avx2,$(shell $(BIN)/python -c 'from conjgrad._base.extension import ISA; print(ISA)'))

.PHONY: demo test sanitize sanitize-threads lint format bench gpu microbench microbench-build clean

demo: $(VENV)/built
	$(BIN)/python examples/denoise.py

test: $(VENV)/built $(VENV)/group-test
	$(BIN)/python -m pytest $(TESTS)

# The suite again, or `TESTS=...`, under AddressSanitizer and UBSan. These two need GCC.
sanitize: build/asan/built $(VENV)/group-test
	$(call instrumented,asan) $(TESTS)

# What uses the thread pool, under ThreadSanitizer.
sanitize-threads: build/tsan/built $(VENV)/group-test
	$(call instrumented,tsan) -k 'thread or test_kernels or test_layouts' \
		$(patsubst %,tests/test_%.py,kernels layouts running solve network least_squares faults)

instrumented = PYTHONPATH=$(CURDIR)/build/$(1) OPENBLAS_NUM_THREADS=1 \
	ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	LD_PRELOAD="$$(g++ -print-file-name=lib$(1).so) $$(g++ -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest --capture=sys -m 'not measures_resources'

build/asan/built: SANITIZERS := address,undefined
build/tsan/built: SANITIZERS := thread
build/%/built: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) \
		-C cmake.define.CONJGRAD_SANITIZE=$(SANITIZERS) .
	touch $@

lint: $(VENV)/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy

format: $(VENV)/group-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

# `make bench ONLY="small large"` runs some of the comparisons.
bench: $(VENV)/built $(VENV)/group-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

# Checks and times the path for GPU arrays. It needs PyTorch for CUDA, and for solves CuPy.
gpu: $(VENV)/built
	$(BIN)/python benchmarks/gpu.py

# These need CMake and Google Benchmark (Debian: cmake, libbenchmark-dev).
microbench: microbench-build $(VENV)/built
	build/bench/bench_$(ISA) --benchmark_counters_tabular=true --benchmark_filter='$(or $(ONLY),.)'

microbench-build:
	cmake -S . -B build/bench -DCMAKE_BUILD_TYPE=Release -DCONJGRAD_BENCH=ON
	cmake --build build/bench --parallel 2

clean:
	rm -rf $(VENV) build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'

$(VENV)/built: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install .
	touch $@

$(VENV)/group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@
