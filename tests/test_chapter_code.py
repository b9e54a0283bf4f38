"""A page's visible code can be read and copied without opening its hidden cells."""

import dis
from types import CodeType

import pytest
from IPython.core.inputtransformer2 import TransformerManager
from jupytext.myst import myst_to_notebook

from pkteach.notebooks.chapter import is_cell_visible
from pkteach.notebooks.pages import list_runnable_pages, read_page_source
from pkteach.paths import get_source_directory


def iter_global_reads(code):
    """Yield the global names that the functions nested in ``code`` read."""
    for nested_code in code.co_consts:
        if isinstance(nested_code, CodeType):
            instructions = dis.get_instructions(nested_code)
            yield from (
                instruction.argval
                for instruction in instructions
                if instruction.opname == "LOAD_GLOBAL"
            )
            yield from iter_global_reads(nested_code)


def find_hidden_dependencies(source):
    """Return the names that visible code reads while their latest assignment is hidden."""
    hidden_names, dependencies = set(), set()
    for cell in myst_to_notebook(source).cells:
        if cell.cell_type != "code":
            continue
        code = compile(TransformerManager().transform_cell(cell.source), "<cell>", "exec")
        is_visible = is_cell_visible(cell)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "STORE_NAME":
                (hidden_names.discard if is_visible else hidden_names.add)(instruction.argval)
            elif instruction.opname == "LOAD_NAME" and is_visible:
                dependencies |= hidden_names & {instruction.argval}
        if is_visible:
            dependencies |= hidden_names.intersection(iter_global_reads(code))
    return dependencies


@pytest.mark.parametrize("page", list_runnable_pages(get_source_directory()))
def test_visible_code_uses_no_name_from_a_hidden_cell(page):
    assert find_hidden_dependencies(read_page_source(get_source_directory(), page)) == set()


@pytest.mark.parametrize(
    ("visible_code", "expected"),
    [
        ("print(np, x)", {"np", "x"}),
        ("x = x + 1", {"x"}),
        ("def read_x():\n    return [x for _ in range(2)]", {"x"}),
        ("import numpy as np\nx = 2\nprint(np, x)", set()),
        ("print([x for x in range(2)])", set()),
    ],
)
def test_hidden_dependencies_are_detected(visible_code, expected):
    cells = ["x = 0", ":tags: [hide-input]\nimport numpy as np\nx = 1", visible_code]
    source = "\n\n".join(f"```{{code-cell}} ipython3\n{cell}\n```" for cell in cells)
    assert find_hidden_dependencies(source) == expected
