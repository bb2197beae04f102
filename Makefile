# Shortcuts over CMake. `all` and `demo` download nothing; the others install Python packages, into
# .venv*/. Pass arguments to pytest with ARGS, as in `make test ARGS="-k cache --full"`.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
ARGS ?=
ARCH = $(shell uname -m)

C_FILES = $(shell find include src python examples tests bench -name '*.[ch]' ! -path '*/fake_cuda/*')
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
WITH_PYTHON = -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

# $(call compile,folder,options)
compile = cmake -B $(1) $(2) --log-level=WARNING && cmake --build $(1) -j $(JOBS)
COMMA = ,
MAKEFLAGS += --no-print-directory
# The peers report their use over the network unless told not to.
export ORT_DISABLE_TELEMETRY = 1
export HF_HUB_DISABLE_TELEMETRY = 1

.PHONY: all demo bench bench-report bench-gpu test test-peers wheel sanitize lint format clean coverage fuzz \
  search-build search-sequences search-programs search-operators search-mutants search-scale \
  search-faults search-races search-schedules search-nodes sanitize-build

all:
	$(call compile,build)

demo: all
	build/relaxc run examples/digits.onnx examples/seven.npy
	build/relaxc build examples/digits.onnx -o build/digits.so
	$(CC) -Ibuild examples/classify.c build/digits.so -o build/classify
	build/classify

$(VENV)/installed: tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

test: $(VENV)/installed
	$(call compile,build,$(WITH_PYTHON))
	$(VENV)/bin/python -m pytest -q -n $(JOBS) --dist loadfile $(ARGS)

# The peers and PyTorch, which exports the models, get an environment of their own.
.venv-bench/installed: bench/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

# The tests that need PyTorch or another large package.
test-peers: .venv-bench/installed
	$(call compile,build)
	.venv-bench/bin/python -m pytest -q tests/peers $(ARGS)

bench: .venv-bench/installed
	$(call compile,build,-DPython_EXECUTABLE=$(abspath .venv-bench)/bin/python)
	PYTHONPATH=build/python .venv-bench/bin/python bench/run.py $(ARGS)

# Every benchmark that the manual quotes; it rewrites their tables there. llama.cpp is compiled here.
bench-report: .venv-bench/installed
	.venv-bench/bin/pip install --quiet --disable-pip-version-check -r bench/requirements-llama.txt
	$(call compile,build,-DPython_EXECUTABLE=$(abspath .venv-bench)/bin/python)
	PYTHONPATH=build/python .venv-bench/bin/python bench/report.py $(ARGS)

# With the machine's own Python, which must have PyTorch and onnx.
bench-gpu:
	$(call compile,build,-DPython_EXECUTABLE=$(shell command -v $(PYTHON)))
	PYTHONPATH=build/python $(PYTHON) bench/gpu.py $(ARGS)

# zig compiles it against glibc 2.17, and auditwheel checks that and names it so.
wheel:
	$(PYTHON) -m venv .venv-wheel
	.venv-wheel/bin/pip install --quiet --disable-pip-version-check auditwheel patchelf ziglang
	rm -rf build-wheel
	CC="$$(echo $(abspath .venv-wheel)/lib/*/site-packages/ziglang/zig) cc -target $(ARCH)-linux-gnu.2.17 -g0" \
	  .venv-wheel/bin/pip wheel --no-deps --wheel-dir build-wheel .
	PATH="$(abspath .venv-wheel)/bin:$$PATH" \
	  auditwheel repair --plat manylinux_2_17_$(ARCH) --wheel-dir dist build-wheel/*.whl

sanitize-build: $(VENV)/installed
	$(call compile,build-sanitize,$(WITH_PYTHON) -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS="$(SANITIZERS)" -DCMAKE_C_FLAGS_DEBUG="-O1 -g1")

# The sanitizer's library must load before Python does. ld.so arranges that for this process alone,
# where LD_PRELOAD would reach every compiler that the tests start.
PRELOADED_PYTHON = ld.so --preload "$$(gcc -print-file-name=libasan.so) libstdc++.so.6" \
  $(abspath $(VENV))/bin/python
SANITIZED_PYTHON = PYTHONMALLOC=malloc UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 \
  ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:verify_asan_link_order=0:malloc_context_size=2 \
  LSAN_OPTIONS=suppressions=$(abspath tests/leaks.supp):print_suppressions=0 $(PRELOADED_PYTHON)

sanitize: sanitize-build
	RELAXC_BUILD=build-sanitize PYTHONPATH=$(abspath tests/support/sanitized) \
	  $(SANITIZED_PYTHON) -m pytest -q -p no:cacheprovider $(ARGS)

# ---- The long searches; see docs/internals/testing.md. `make test` runs a slice of each. ----

TEST_PATH = build/python:tests:tests/support:tests/ops:tests/onnx:tests/schedule
SEARCH = PYTHONPATH=$(TEST_PATH) $(VENV)/bin/python -m search
# C2y allows NULL + 0, which this check of clang's would report.
FUZZ_FLAGS = $(SANITIZERS) -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow

search-build: $(VENV)/installed
	$(call compile,build,$(WITH_PYTHON))

fuzz: search-build
	$(call compile,build-fuzz,-DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS="$(FUZZ_FLAGS)" -DCMAKE_C_FLAGS_DEBUG="-O1 -g1") --target fuzz
	$(SEARCH).fuzz build-fuzz -max_total_time=1200 $(ARGS)

# Generated code can be checked only in a process that began with the sanitizer's library.
SEARCH_SANITIZED = ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:verify_asan_link_order=0 \
  PYTHONPATH=$(TEST_PATH) $(PRELOADED_PYTHON) -m search

search-sequences: search-build
	$(SEARCH).programs --sequences 50000 $(ARGS)

search-programs: export RELAXC_CACHE_DIR = build/search-cache
search-programs: export RELAXC_CACHE_MB = 50
search-programs: search-build
	$(SEARCH).programs --builds 2500 --cc clang --cflags=-O0 --seed 100000
	$(SEARCH).programs --builds 1000 --cc gcc --cflags=-O0 --seed 200000
	$(SEARCH).programs --builds 600 --cc gcc --seed 300000
	$(SEARCH).programs --builds 400 --cc clang --seed 400000
	$(SEARCH_SANITIZED).programs --builds 500 --cc "gcc -fsanitize=address" --cflags=-O0 --seed 500000

search-schedules: search-build
	$(SEARCH).schedules 5000 $(ARGS)

search-operators: search-build
	$(SEARCH_SANITIZED).operators --cc "gcc -fsanitize=address" $(ARGS)

search-mutants: search-build
	$(SEARCH).mutants 50000 $(ARGS)

search-nodes: sanitize-build
	PYTHONPATH=build-sanitize/python:tests $(SANITIZED_PYTHON) -m search.nodes 100 $(ARGS)

search-scale: search-build
	$(SEARCH).scale $(ARGS)

search-faults: search-build
	$(VENV)/bin/python -m pytest -q -s --full tests/search/test_faults.py $(ARGS)

search-races: $(VENV)/installed
	$(call compile,build-races,$(WITH_PYTHON) -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS=-fsanitize=thread -DCMAKE_C_FLAGS_DEBUG="-O1 -g1") --target relaxc_static
	RELAXC_BUILD=build-races $(VENV)/bin/python -m pytest -q tests/search/test_faults.py -k threads

# gcov counts the lines of C and coverage.py those of Python, over `test` and `test-peers`.
coverage: export RELAXC_BUILD = build-coverage
coverage: export COVERAGE_FILE = $(abspath build-coverage/python-lines)
coverage: $(VENV)/installed .venv-bench/installed
	$(call compile,build-coverage,$(WITH_PYTHON) -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS=--coverage -DCMAKE_C_FLAGS_DEBUG=-O0 \
	  -DCMAKE_SHARED_LINKER_FLAGS=-Wl$(COMMA)--exclude-libs=ALL)
	find build-coverage \( -name '*.gcda' -o -name 'python-lines*' \) -delete
	$(VENV)/bin/python -m coverage run -m pytest -q -n $(JOBS) --dist loadfile $(ARGS)
	.venv-bench/bin/python -m coverage run -m pytest -q tests/peers $(ARGS)
	$(VENV)/bin/python -m coverage combine --quiet
	$(VENV)/bin/python -m coverage report
	$(VENV)/bin/python tests/search/line_coverage.py build-coverage

# Warnings are errors here, under clang; CI also builds the tests' copy with -Werror under gcc.
# The digits model gives the examples their headers, the language model's too.
lint: $(VENV)/installed
	clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(call compile,build-lint,$(WITH_PYTHON) -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_C_FLAGS=-Werror -DCMAKE_C_FLAGS_DEBUG=)
	build-lint/relaxc build examples/digits.onnx --emit c --name digits -o build-lint/digits
	build-lint/relaxc build examples/digits.onnx --emit c --name llm -o build-lint/llm
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 8 clang-tidy --quiet -p build-lint \
	  --extra-arg=-I$(abspath include) --extra-arg=-I$(abspath build-lint/digits) \
	  --extra-arg=-I$(abspath build-lint/llm) --extra-arg=-fno-caret-diagnostics

format: $(VENV)/installed
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

clean:
	rm -rf build build-sanitize build-lint build-fuzz build-races build-coverage build-wheel
