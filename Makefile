PYTHON ?= python3
SOURCES := pyproject.toml setup.py $(shell find streamblr -name '*.[ch]' -o -name '*.px[id]' -o -name '*.pyx')

.PHONY: demo test lint bench sanitize clean

demo: .venv/demo
	.venv/bin/streamblr demo

test: .venv/test
	.venv/bin/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: .venv/bench
	.venv/bin/python benchmarks/speed.py

# The kernel's tests under AddressSanitizer and UBSan, in a build of their own. Needs gcc.
sanitize: .venv/test
	CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -g" \
		.venv/bin/python setup.py -q build --force --build-lib build/sanitized --build-temp build/asan
	cd build/sanitized && ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		../../.venv/bin/python -m pytest -q \
		$(patsubst %,../../tests/test_%.py,exact inputs state changing adaptive merge sequences \
		student least_squares recursive monitor formats forecaster horizon alarms big_batches \
		diagonal posterior steps events)

clean:
	rm -rf .venv build *.egg-info streamblr/*/*.so

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/demo: $(SOURCES) | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/test .venv/bench: .venv/%: $(SOURCES) | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@ .venv/demo
