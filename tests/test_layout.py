"""The library's imports run one way, and only one module imports CDKTF."""

import ast
import graphlib
import sys

import pytest

import constructs_lib
from tests.support.project import ROOT, run

LAYERS = ["routing", "contract", "checks", "kube", "synth", "resources", "pods", "dns", "acme", "ingress", "headscale"]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for package in ("constructs_lib", "gatehouse")
    for path in (ROOT / package).rglob("*.py")
    if "starter" not in path.parts and path != ROOT / "constructs_lib/__init__.py"
}


def imports_of(path):
    """Wherever they are in the file: at its top, in a function, or only for mypy."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (node.module, *(f"{node.module}.{each.name}" for each in node.names))


IMPORTS = {module: set(imports_of(path)) for module, path in FILES.items()}
LIBRARY = {module: found & FILES.keys() for module, found in IMPORTS.items() if module.startswith("constructs_lib")}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_no_module_imports_a_higher_layer_or_the_command():
    upward = [
        (module, other)
        for module, found in LIBRARY.items()
        for other in found
        if other.startswith("gatehouse") or layer(other) > layer(module)
    ]
    assert upward == []


def test_there_is_no_import_cycle():
    graph = {module: found & FILES.keys() for module, found in IMPORTS.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_one_module_imports_cdktf():
    assert [module for module, found in IMPORTS.items() if found & {"cdktf", "cdktn"}] == ["constructs_lib.synth.cdk"]


def test_only_the_engines_folder_knows_the_engines():
    engines = {"constructs_lib.ingress.engines.nginx", "constructs_lib.ingress.engines.traefik"}
    assert [module for module, found in IMPORTS.items() if found & engines] == ["constructs_lib.ingress.engines.choice"]


@pytest.mark.parametrize(("misspelt", "exit_code"), [("", 0), ("print(CoreDNS)", 1)])
def test_mypy_sees_the_names_of_a_star_import(tmp_path, misspelt, exit_code):
    (tmp_path / "app.py").write_text(
        f"from constructs_lib import *\nprint({', '.join(constructs_lib.__all__)})\n{misspelt}"
    )
    run(sys.executable, "-m", "mypy", tmp_path / "app.py", cwd=ROOT, expect=exit_code)
