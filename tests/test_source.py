"""Rules for the source that neither ruff nor the layers of imports check."""

import ast
from graphlib import TopologicalSorter

import grimp

from support.projects import ROOT

SOURCE = ROOT / "src/checkrein"
SENT_TO_A_MODEL = {"flows/team/contracts.py: Plan", "flows/team/contracts.py: Task"}
"""A docstring on these would become part of a prompt."""


def undocumented():
    """Templates are left out, since they become a user's own code."""
    for path in SOURCE.rglob("*.py"):
        if not path.is_relative_to(SOURCE / "templates"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node):
                    yield f"{path.relative_to(SOURCE)}: {getattr(node, 'name', 'the module')}"


def test_every_module_and_class_has_a_docstring():
    assert set(undocumented()) == SENT_TO_A_MODEL


def test_no_modules_import_each_other_in_a_circle_even_inside_a_function_or_for_types():
    graph = grimp.build_graph("checkrein", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A CycleError names the modules of the circle.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("checkrein.core.errors") < order.index("checkrein.harness")
