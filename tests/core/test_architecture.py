"""The direction of imports, the libraries that each package may use, and the documented layout."""

import ast
import importlib
import inspect
import re
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from bandfold.core.methods.distances.registry import DISTANCES
from bandfold.core.methods.embedding.registry import EMBEDDINGS
from bandfold.core.parameters.choices import Classifier, Distance, Embedding
from bandfold.core.tasks.classification.classifiers import CLASSIFIERS
from tools import ROOT

# A package may import itself and the later ones.
IMPORT_ORDER = [
    "panel",
    "algorithms",
    "core.cli",
    "core.terminal",
    "core.estimator",
    "core.api",
    "core.preview",
    "core.tasks",
    "core.fitting",
    "core.reporting",
    "core.io",
    "core.engine",
    "core.methods",
    "core.model",
    "core.kernels",
    "core.parameters",
    "core.runtime",
]
QGIS_PACKAGES = {"qgis", "PyQt5", "PyQt6", "processing"}


def get_module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["bandfold", *parts]).removesuffix(".__init__")


MODULE_PATHS = {
    get_module_name(path): path
    for directory in ("core", "algorithms", "panel")
    for path in sorted((ROOT / directory).rglob("*.py"))
    if path != ROOT / "core" / "__init__.py"  # it only exports the public names, lazily
}
CORE_MODULES = [name for name in MODULE_PATHS if name.startswith("bandfold.core.")]
PANEL_MODULES = [name for name in MODULE_PATHS if name.startswith("bandfold.panel")]


def parse_module(module_name):
    return ast.parse(MODULE_PATHS[module_name].read_text("utf-8"))


def find_imports(module_name):
    """Return the imported modules, including those in functions and for type checkers only."""
    package_name = get_module_name(MODULE_PATHS[module_name].with_name("__init__.py"))
    imported_names = set()
    for node in ast.walk(parse_module(module_name)):
        if isinstance(node, ast.Import):
            imported_names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_name = resolve_name("." * node.level + (node.module or ""), package_name)
            for alias in node.names:
                submodule_name = f"{base_name}.{alias.name}"
                imported_names.add(submodule_name if submodule_name in MODULE_PATHS else base_name)
    return imported_names


def find_external_imports(module_name):
    return {name.split(".")[0] for name in find_imports(module_name)} - {"bandfold"}


def get_import_rank(module_name):
    for rank, package_name in enumerate(IMPORT_ORDER):
        if f"{module_name}.".startswith(f"bandfold.{package_name}."):
            return rank
    raise AssertionError(f"{module_name} is not in IMPORT_ORDER")


def get_task_package(module_name):
    """Return the package of core/tasks that holds the module, or None."""
    parts = MODULE_PATHS[module_name].relative_to(ROOT).parts
    return parts[2] if parts[:2] == ("core", "tasks") and len(parts) > 3 else None


def has_inherited_docstring(owner, member_name):
    return any(getattr(vars(base).get(member_name), "__doc__", None) for base in owner.__mro__)


def find_undocumented_definitions(module_name):
    module = importlib.import_module(module_name)
    for node in parse_module(module_name).body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name.startswith("_"):
            continue
        if not ast.get_docstring(node):
            yield node.name
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                is_public = isinstance(member, ast.FunctionDef) and not member.name.startswith("_")
                if is_public and not has_inherited_docstring(
                    getattr(module, node.name), member.name
                ):
                    yield f"{node.name}.{member.name}"


@pytest.fixture(scope="module")
def import_graph():
    return {name: find_imports(name) & MODULE_PATHS.keys() for name in MODULE_PATHS}


def test_imports_follow_package_order(import_graph):
    upward_imports = [
        (importer, imported)
        for importer, imported_names in import_graph.items()
        for imported in imported_names
        if get_import_rank(imported) < get_import_rank(importer)
    ]
    assert upward_imports == []


def test_modules_have_no_import_cycle(import_graph):
    assert set(TopologicalSorter(import_graph).static_order()) == set(MODULE_PATHS)


def test_task_packages_have_no_import_cycle(import_graph):
    package_graph = defaultdict(set)
    for importer, imported_names in import_graph.items():
        package = get_task_package(importer)
        if package:
            package_graph[package] |= set(map(get_task_package, imported_names)) - {None, package}
    assert set(TopologicalSorter(package_graph).static_order()) == set(package_graph)


def test_core_imports_neither_qgis_nor_pickle():
    for module_name in CORE_MODULES:
        assert not find_external_imports(module_name) & {*QGIS_PACKAGES, "pickle"}, module_name


def test_task_declarations_import_only_standard_library(import_graph):
    """QGIS lists the algorithms before their libraries are installed."""
    pending_names = [name for name in CORE_MODULES if re.search(r"\.parameters\b", name)]
    pending_names.append("bandfold.core.tasks.registry")
    for module_name in pending_names:
        assert find_external_imports(module_name) <= sys.stdlib_module_names, module_name
        pending_names.extend(import_graph[module_name] - set(pending_names))


def test_core_has_no_dynamic_import():
    """QGIS does not unload a module that was imported dynamically."""
    for module_name in CORE_MODULES:
        assert "import_module" not in inspect.getsource(importlib.import_module(module_name))


def test_panel_imports_no_numerical_code():
    allowed_packages = (sys.stdlib_module_names - {"math"}) | {"qgis", "processing"}
    for module_name in PANEL_MODULES:
        assert find_external_imports(module_name) <= allowed_packages, module_name
        for imported_name in find_imports(module_name):
            assert not re.search("fitting|methods|kernels", imported_name), module_name


def test_panel_state_imports_no_qt(import_graph):
    pending_names = ["bandfold.panel.state"]
    for module_name in pending_names:
        assert not find_external_imports(module_name) & QGIS_PACKAGES, module_name
        pending_names.extend(import_graph[module_name] - set(pending_names))


def test_core_root_has_only_entry_points():
    names = {path.stem for path in (ROOT / "core").glob("*.py")}
    assert names == {"__init__", "cli", "estimator", "terminal"}


def test_packages_are_documented_and_distributed():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    for directory in {path.parent for path in (ROOT / "core").rglob("*.py")}:
        assert f"{directory.name}/" in page
        assert f'"{get_module_name(directory / "__init__.py")}"' in project


def test_documented_package_order_matches_import_order():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    documented_names = re.findall(r"^\| `([\w/]+)/`", page, re.MULTILINE)
    directory_names = [name.replace(".", "/") for name in IMPORT_ORDER]
    assert documented_names == [name for name in directory_names if (ROOT / name).is_dir()]


def test_public_definitions_have_docstrings():
    assert [name for module in CORE_MODULES for name in find_undocumented_definitions(module)] == []


def test_registries_cover_all_choices():
    assert set(DISTANCES) == set(Distance)
    assert set(EMBEDDINGS) == {embedding for embedding in Embedding if not embedding.is_linear}
    assert set(CLASSIFIERS) == set(Classifier)
