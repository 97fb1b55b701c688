# Each target does its own set-up. PYTHON=python3.12 picks the interpreter for a new environment.
PYTHON ?= python3
VENV := .venv
GPU := build/gpu
SANITIZED := build/sanitizers
RACE_CHECKED := build/thread-sanitizer
# At -O3, or with more than line numbers to record, the unrolled kernels take many minutes to compile.
SANITIZED_LEVEL := -O1
SANITIZE := -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
test-threads: SANITIZE := -g1 -fsanitize=thread
THREADED_TESTS := tests/runtime/test_thread_pool.py tests/runtime/test_calls.py tests/api/test_threads.py \
	tests/compiler/lower/test_element_loops.py tests/compiler/lower/test_interleaving.py \
	tests/nn/test_windows.py::test_no_result_depends_on_the_threads tests/runtime/test_sparse_kernels.py

# Each file goes to one process, in the order that tests/conftest.py gives.
PARALLEL := -n auto --dist=loadgroup --no-loadscope-reorder

# The folders under csrc are listed too, so that removing a file also rebuilds.
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find csrc)

.PHONY: bench demo docs gpu-wheels lint suite test test-full test-gpu test-installs test-sanitizers test-threads wheel

demo: $(VENV)/demo.installed
	$(VENV)/bin/python -m models.treelstm

# uv leaves bytecode to the first import, and without it each of the tests' processes would compile PyTorch's source.
unexport PYTHONDONTWRITEBYTECODE

test: $(VENV)/test.installed
	$(MAKE) --no-print-directory --jobs=2 lint suite

test-full: $(VENV)/test.installed
	$(MAKE) --no-print-directory --jobs=2 lint suite PYTEST_OPTIONS=--thorough

lint: $(VENV)/test.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

suite: $(VENV)/test.installed
	$(VENV)/bin/pytest $(PARALLEL) $(PYTEST_OPTIONS)

# Rewrites the table and chart of docs/performance.md. LANTERN_DATA may name a folder that holds sst/dev.txt.
bench: $(VENV)/bench.installed
	$(VENV)/bin/python -m benchmarks.speed

# Open build/site/index.html. Its search needs a server, such as `.venv/bin/mkdocs serve`.
docs: $(VENV)/docs.installed
	$(VENV)/bin/mkdocs build

# The wheel is built from the sdist, so a file that the sdist lacks stops the build.
wheel: | $(VENV)/bin/pip
	$(VENV)/bin/pip install build
	$(VENV)/bin/python -m build --outdir dist

# Installs the last commit in every way, on each of PYTHONS. OPTIONS=--help lists more.
PYTHONS ?= python3.11 python3.13
test-installs: $(VENV)/test.installed
	$(VENV)/bin/python -m tests.installs $(PYTHONS) $(OPTIONS)

# Leak detection would report the interpreter's own blocks. With pytest's default capture, a report would die with its
# process. TESTS names the files to run, in place of all.
test-sanitizers: $(SANITIZED)/venv/sanitized.installed
	CXX="$(CXX) $(SANITIZE)" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	$(SANITIZED)/venv/bin/sanitized-python -m pytest $(PARALLEL) --thorough --optimised=$(SANITIZED_LEVEL) \
		--capture=sys $(TESTS)

# ThreadSanitizer keeps a stack of its own, which deep recursion overruns. GCC 12's needs fixed addresses on new kernels.
test-threads: $(RACE_CHECKED)/venv/sanitized.installed
	CXX="$(CXX) $(SANITIZED_LEVEL) $(SANITIZE)" LANTERN_NUM_THREADS=4 OMP_NUM_THREADS=1 \
	TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	setarch --addr-no-randomize $(RACE_CHECKED)/venv/bin/sanitized-python -m pytest --capture=sys \
		-m "not deep" $(or $(TESTS),$(THREADED_TESTS))

# Needs no network. Its packages are those of GPU_PYTHON, and from $(GPU)/wheels the rest. OPTIONS=--help lists more.
GPU_PYTHON ?= $(firstword $(wildcard $(VENV)/bin/python) $(PYTHON))
STARTED := $(shell date +%s)
# Where the wheel of CMake may have put its program.
GPU_PATH = $(abspath $(GPU))/venv/bin:$$PATH:$$($(GPU_PYTHON) -c "import sysconfig; print(sysconfig.get_path('scripts'))")
test-gpu: $(GPU)/venv/installed
	PATH="$(GPU_PATH)" $(GPU)/venv/bin/python -m tests.cuda.on_hardware --started $(STARTED) $(OPTIONS)

# OPTIONS go to pip, which can fetch for another Python or platform.
gpu-wheels:
	$(GPU_PYTHON) -m pip download --only-binary=:all: --dest $(GPU)/wheels -r tests/cuda/requirements.txt $(OPTIONS)

# --system-site-packages would pass over GPU_PYTHON's packages if it is in a virtual environment itself.
$(GPU)/venv/installed: $(BUILD_INPUTS) tests/cuda/requirements.txt $(wildcard $(GPU)/wheels/*.whl)
	$(GPU_PYTHON) -m venv --clear --without-pip $(GPU)/venv
	$(GPU_PYTHON) -c "import sys; print(*[p for p in sys.path if p.endswith('-packages')], sep='\n')" \
		> "$$($(GPU)/venv/bin/python -c "import site; print(site.getsitepackages()[0])")/borrowed.pth"
	$(GPU)/venv/bin/python -m pip install --no-index --no-compile --find-links $(GPU)/wheels -r tests/cuda/requirements.txt
	PATH="$(GPU_PATH)" $(GPU)/venv/bin/python -m pip install --no-index --no-deps --no-build-isolation --editable . \
		--config-settings=build-dir=$(GPU)/cmake \
		--config-settings=cmake.define.pybind11_DIR="$$($(GPU)/venv/bin/python -m pybind11 --cmakedir)"
	touch $@

%/bin/pip:
	$(PYTHON) -m venv $*

# CMake remembers LANTERN_WERROR, and a newer compiler's warning must not stop the demo.
# Only with --verbose does pip show the progress of the C++ build.
$(VENV)/demo.installed: $(BUILD_INPUTS) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --verbose --editable ".[models]" --config-settings=cmake.define.LANTERN_WERROR=OFF
	touch $@

$(VENV)/bench.installed: $(BUILD_INPUTS) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable ".[bench]" --config-settings=cmake.define.LANTERN_WERROR=OFF
	touch $@

$(VENV)/docs.installed: $(BUILD_INPUTS) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable ".[docs]" --config-settings=cmake.define.LANTERN_WERROR=OFF
	touch $@

# uv looks for a version's wheels in one index only, which may lack PyTorch's for the CPU, or soundfile's with libsndfile.
$(VENV)/test.installed: $(BUILD_INPUTS) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --no-compile torch==2.13.0 soundfile
	$(VENV)/bin/python -m tests.install --editable ".[models,test]" --reinstall-package lantern-ad \
		--config-settings-package lantern-ad:cmake.define.LANTERN_WERROR=ON
	touch $@ $(VENV)/demo.installed $(VENV)/docs.installed

# Without --no-as-needed, libstdc++ would be loaded too late for a sanitizer to intercept its exceptions.
$(SANITIZED)/venv/sanitized.installed $(RACE_CHECKED)/venv/sanitized.installed: \
		%/venv/sanitized.installed: $(BUILD_INPUTS) | %/venv/bin/pip
	$*/venv/bin/pip install --no-compile torch==2.13.0 soundfile
	CXX="$(CXX)" $*/venv/bin/python -m tests.install --editable ".[models,test]" --reinstall-package lantern-ad \
		$(addprefix --config-settings-package lantern-ad:,build-dir=$*/cmake install.strip=false) \
		--config-settings-package lantern-ad:cmake.define.CMAKE_CXX_FLAGS_RELEASE="$(SANITIZED_LEVEL) $(SANITIZE)"
	$(CXX) $(SANITIZE) tests/sanitizers/python.cpp -o $*/venv/bin/sanitized-python -Wl,--no-as-needed \
		$$($$(realpath $*/venv/bin/python)-config --embed --includes --ldflags) -rdynamic
	touch $@
