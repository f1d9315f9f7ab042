PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
CPP := $(filter %pp,$(SOURCES)) $(wildcard benchmarks/*.cpp examples/cpp/*.cpp)
KERNELS = $(shell $(BIN)/python -c 'from conjgrad._base.extension import KERNELS; print(KERNELS)')
FIND_EIGEN = -DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"
# The build folder is kept, so a later build, and the C++ tests, compile only what is new.
INSTALL := $(BIN)/pip install --no-build-isolation

.PHONY: demo test sanitize sanitize-threads sanitize-pool cross cross-arm cross-windows cross-macos lint format bench gpu microbench microbench-build clean

demo: $(VENV)/built
	$(BIN)/python examples/denoise.py

test: $(VENV)/built $(VENV)/group-test
	$(BIN)/cmake --build build/release --target check
	$(BIN)/python -m pytest $(TESTS)

# Both suites, or `TESTS=...` of Python's, under AddressSanitizer and UBSan. It needs GCC.
sanitize: build/asan/built $(VENV)/group-test
	$(BIN)/cmake --build build/asan --target check
	PYTHONPATH=$(CURDIR)/build/asan/site OPENBLAS_NUM_THREADS=1 ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest --capture=sys -m 'not measures_resources' $(TESTS)

build/asan/built: $(SOURCES) | $(VENV)/built
	$(INSTALL) --quiet --no-deps --upgrade --target $(@D)/site -C build-dir=$(@D) \
		-C cmake.define.CONJGRAD_SANITIZE=address,undefined -C cmake.define.CONJGRAD_KERNELS=$(KERNELS) .
	touch $@

# The C++ tests, which run the pool and every threaded kernel, under ThreadSanitizer.
sanitize-threads: $(VENV)/group-build
	$(BIN)/cmake -S . -B build/tsan -G Ninja -DCONJGRAD_SANITIZE=thread -DCONJGRAD_KERNELS=baseline $(FIND_EIGEN)
	TSAN_OPTIONS=halt_on_error=1 $(BIN)/cmake --build build/tsan --target check

# The pool's own tests alone, which build in seconds.
sanitize-pool:
	mkdir -p build
	$(CXX) -std=c++20 -O1 -fsanitize=thread -Icpp -o build/pool cpp/base/pool.cpp cpp/base/cores.cpp \
		cpp/base/cpu.cpp cpp/tests/main.cpp cpp/tests/pool.cpp
	TSAN_OPTIONS=halt_on_error=1 build/pool

# The C++ tests for Arm under qemu-user, for Windows under Wine, and compiled for macOS. Debian:
# g++-aarch64-linux-gnu qemu-user g++-mingw-w64-x86-64-posix wine wine64.
cross: cross-arm cross-windows cross-macos

cross-arm cross-windows cross-macos: cross-%: $(VENV)/group-build $(VENV)/group-cross
	$(BIN)/cmake -S . -B build/$* -G Ninja --toolchain cmake/$*.cmake -DCMAKE_BUILD_TYPE=Release $(FIND_EIGEN)
	$(BIN)/cmake --build build/$* --target $(if $(filter macos,$*),tests_baseline example,check)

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

# These need Google Benchmark (Debian: libbenchmark-dev).
microbench: microbench-build
	build/release/bench_$(KERNELS) --benchmark_counters_tabular=true --benchmark_filter='$(or $(ONLY),.)'

microbench-build: $(VENV)/built
	$(BIN)/cmake -S . -B build/release
	$(BIN)/cmake --build build/release --target bench_$(KERNELS)

clean:
	rm -rf $(VENV) build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(SOURCES) $(VENV)/group-build
	$(INSTALL) -C build-dir=build/release .
	touch $@

$(VENV)/group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --group $*
	touch $@
