PYTHON ?= python3
SOURCES := setup.py $(shell find streamblr -name '*.[ch]' -o -name '*.px[id]' -o -name '*.pyx')
# Without isolation, pip reuses the files that an earlier build has made.
INSTALL := .venv/bin/python -m pip install --quiet --no-build-isolation --editable

.PHONY: demo test test-spark test-platforms quality build lint docs reference bench sanitize clean

demo: build
	.venv/bin/streamblr demo

test: .venv/test build
	.venv/bin/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder --ignore tests/spark

# Needs Java. The import fails where the tests would only be skipped.
test-spark: .venv/test build
	.venv/bin/python -m pip install --quiet "pyspark>=4.0"
	.venv/bin/python -c "import streamblr.spark"
	.venv/bin/python -m pytest tests/spark tests/test_public_names.py

# Other processors, systems and versions. The script says what it needs, and PLATFORMS picks some.
test-platforms: .venv/test build
	.ci/platforms $(PLATFORMS)

# Every score on the public data, against the stored figures. Needs STREAMBLR_DATA.
quality: .venv/test build
	.venv/bin/python benchmarks/quality.py

# Compiles what has changed since the last build.
build: .venv/built

lint: .venv/test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# The manual as a site, in build/site.
docs: .venv/test
	.venv/bin/mkdocs build --strict

# Rewrites the reference pages from the docstrings and the options' declarations.
reference: .venv/test build
	.venv/bin/python docs/tools/reference.py

bench: .venv/bench build
	.venv/bin/python benchmarks/speed.py

# The kernel's tests under AddressSanitizer and UBSan, in a build of their own. Needs gcc.
sanitize: .venv/test
	CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -g" \
		.venv/bin/python setup.py -q build --force --build-lib build/sanitized
	cd build/sanitized && ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		../../.venv/bin/python -m pytest -q \
		$(addprefix ../../tests/,_kernel regression forecasting detection monitor checkpoint io/formats)

clean:
	rm -rf .venv build *.egg-info $(shell find streamblr -name '*.so')

.venv/tools:
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet "Cython>=3.1" "setuptools>=77"
	touch $@

.venv/demo: pyproject.toml | .venv/tools
	$(INSTALL) .
	touch $@

.venv/test .venv/bench: .venv/%: pyproject.toml | .venv/tools
	$(INSTALL) ".[$*]"
	touch $@ .venv/demo

.venv/built: $(SOURCES) | .venv/demo
	.venv/bin/python setup.py --quiet build_ext --inplace
	touch $@
