"""The compiled kernel. Everything else is in pyproject.toml."""

import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNEL = Path("streamblr/_kernel")

# These let loops vectorise without changing any result, unlike -ffast-math. The instruction
# set is chosen at run time, so there is no -march either.
FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]

core = Extension(
    "streamblr._kernel.core",
    sources=[path.as_posix() for path in [KERNEL / "core.pyx", *sorted(KERNEL.glob("engine_*.c"))]],
    depends=[path.as_posix() for path in [*KERNEL.glob("*.h"), *KERNEL.glob("*.px[id]")]],
    include_dirs=[KERNEL.as_posix()],
    extra_compile_args=["/O2", "/std:c11"] if sys.platform == "win32" else FLAGS,
)

setup(ext_modules=cythonize([core], build_dir="build"))
