"""Imports run one way, and the monitor is used only through its engine."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import streamblr

PACKAGE, TESTS = Path(streamblr.__file__).parent, Path(__file__).parent
# Each may import only from those on earlier lines. docs/architecture.md has the same order.
LAYERS = """
    _errors _types _json _locks _helpers _kernel _spans
    _text
    _log time
    config charts
    pages
    checkpoint
    regression signals
    tabular
    forecasting detection bandit bases hyperparameters sklearn dask
    io _loading
    monitor plot
    runner spark report
    service tui
    demos
    cli
    __main__
""".strip().splitlines()
IMPORT = re.compile(r"^ *from (\.[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)


def source_of(path):
    """With the files that it includes."""
    text = path.read_text()
    included = re.findall(r'^include "(.+)"', text, re.MULTILINE)
    return "\n".join([text, *(source_of(path.parent / name) for name in included)])


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def imports():
    """By module. Those within functions and those for type checkers count too."""
    paths = [path for kind in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{kind}")]
    graph = {name_of(path).removesuffix(".__init__"): set() for path in paths}
    for path in paths:
        for relative, names in IMPORT.findall(source_of(path)):
            source = resolve_name(relative, name_of(path).rpartition(".")[0])
            for name in re.findall(r"[\w*]+", names.split("#")[0]):
                is_module = f"{source}.{name}" in graph
                graph[name_of(path).removesuffix(".__init__")].add(
                    f"{source}.{name}" if is_module else source
                )
    # The package itself only gathers the public names, and has the version.
    return {
        name: imported - {"streamblr"} for name, imported in graph.items() if name != "streamblr"
    }


def test_no_module_imports_itself_by_any_way():
    graph = imports()
    assert "streamblr._kernel.core" in graph["streamblr.monitor._loop"]
    TopologicalSorter(graph).prepare()


def test_folders_import_only_from_lower_ones():
    height = {name: level for level, line in enumerate(LAYERS) for name in line.split()}
    for module, imported in imports().items():
        package = module.split(".")[1]
        for other in {name.split(".")[1] for name in imported} - {package}:
            assert height[other] < height[package], f"{module} imports {other}"


def test_importing_loads_nothing_heavy():
    code = "import sys, streamblr; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "streamblr._kernel.core" in loaded
    assert not loaded & {"rich", "matplotlib", "pandas", "scipy", "dask", "cyclopts", "msgspec"}


def test_the_tests_folders_mirror_the_sources():
    def folders(root):
        return {path.parent.relative_to(root) for path in root.rglob("__init__.py")}

    extra = {Path("end_to_end"), Path("support")}
    assert folders(TESTS) - extra <= folders(PACKAGE)
    assert {path for path in folders(PACKAGE) if len(path.parts) == 1} <= folders(TESTS)


def test_other_folders_use_only_the_engines_public_methods():
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("monitor/**/*.py")):
        assert not re.search(r"[eE]ngine\._[a-z]", path.read_text()), path


def test_only_the_command_line_spells_flags():
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.p[xy][ix]")]:
        if path.parent.name not in ("cli", "tui", "config", "migrations"):
            code = re.sub(r'""".*?"""', "", path.read_text(), flags=re.DOTALL)
            assert not re.search(r"(?<![\w-])--[a-z]{2}", code), path


def test_a_large_class_says_what_it_is_for():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef) and node.end_lineno - node.lineno > 40:
                assert ast.get_docstring(node), f"{node.name} in {path}"


def test_a_class_name_has_one_meaning():
    """But for scikit-learn's wrappers, which are named for what they wrap."""
    sources = (path for path in PACKAGE.rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxi"))
    texts = (path.read_text() for path in sources if path.name != "sklearn.py")
    names = Counter(re.findall(r"^(?:cdef )?class (\w+)", "\n".join(texts), re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
