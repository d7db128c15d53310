"""The compiled modules. Everything else is in pyproject.toml."""

import hashlib
import os
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("streamblr")
KERNEL = PACKAGE / "_kernel"

if sys.platform == "win32":
    FLAGS = ["/O2", "/std:c11"]
else:
    # These let loops vectorise without changing any result, unlike -ffast-math. The instruction
    # set is chosen at run time, so there is no -march either.
    FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
if sys.platform == "linux":
    FLAGS.append("-fno-plt")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def with_headers(source: Path) -> list[Path]:
    """The file, and every header of the kernel that it includes, however indirectly."""
    found = [source]
    for path in found:
        for name in re.findall(rb'^#include "(.+)"', path.read_bytes(), re.MULTILINE):
            places = (folder / name.decode() for folder in (path.parent, KERNEL))
            header = next(filter(Path.exists, places), None)
            if header and header not in found:
                found.append(header)
    return found


class IncrementalBuild(build_ext):
    """Keeps each object file in build/, and compiles it again only when its text has changed.

    setuptools would compile all of a module's files if one had changed, and pip would compile
    everything for each install.
    """

    def build_extensions(self) -> None:
        sources = [source for module in self.extensions for source in module.sources]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = dict(zip(sources, pool.map(self.object_of, sources), strict=True))
        for module in self.extensions:
            module.extra_objects = [objects[source] for source in module.sources]
            module.depends = module.extra_objects
            module.sources = []
        super().build_extensions()

    def object_of(self, source: str) -> str:
        # The kernel's loops know no Python, so every version of it can share them.
        python = sysconfig.get_platform() if Path(source).parent.name == "builds" else sys.version
        toolchain = [python, *FLAGS, os.getenv("CC", ""), os.getenv("CFLAGS", "")]
        folder = Path("build", "objects", digest(*map(str.encode, toolchain))).as_posix()
        (compiled,) = self.compiler.object_filenames([source], output_dir=folder)
        stamp = Path(compiled).with_suffix(".digest")
        wanted = digest(*(path.read_bytes() for path in with_headers(Path(source))))
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"compiling {source}", flush=True)
            self.compiler.compile([source], folder, None, [KERNEL.as_posix()], extra_postargs=FLAGS)
            stamp.write_text(wanted)
        return compiled


def extension(path: Path) -> Extension:
    sources = [path]
    if path == KERNEL / "core.pyx":
        sources += sorted(KERNEL.glob("builds/*.c"))
    return Extension(".".join(path.with_suffix("").parts), [file.as_posix() for file in sources])


extensions = [extension(path) for path in sorted(PACKAGE.rglob("*.pyx"))]
setup(
    ext_modules=cythonize(extensions, build_dir="build", compiler_directives=DIRECTIVES),
    cmdclass={"build_ext": IncrementalBuild},
)
