"""Every name in the API chapter is importable and fully documented."""

import ast
import inspect
import pydoc
import re
import subprocess
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import jupytext
import pytest

import pkteach as pk
from pkteach.inference import CRITERIA
from pkteach.paths import get_source_directory


def iter_documented_objects():
    module = None
    page = (get_source_directory() / "chapters" / "api.md").read_text(encoding="utf-8")
    for directive_name, name in re.findall(
        r"^\.\. (currentmodule|autofunction|autoclass):: ([\w.]+)", page, re.MULTILINE
    ):
        if directive_name == "currentmodule":
            module = import_module(name)
        else:
            root_module, attribute_names = (
                (pk, name.split(".")[1:]) if "." in name else (module, [name])
            )
            yield pytest.param(reduce(getattr, attribute_names, root_module), id=name)


@pytest.mark.parametrize("item", list(iter_documented_objects()))
def test_docstring_has_example_parameters_and_return_value(item):
    docstring = item.__doc__
    assert ">>>" in docstring
    if inspect.isfunction(item):
        signature = inspect.signature(item)
        assert [name for name in signature.parameters if f"{name}:" not in docstring] == []
        assert "Returns:" in docstring or signature.return_annotation in (None, "None")


def test_chapters_import_only_public_names():
    """A cell tagged remove-cell only checks the prose, and no reader gets it."""
    chapters_directory = get_source_directory() / "chapters"
    public_names = set(
        re.findall(r"\w+", (chapters_directory / "api.md").read_text(encoding="utf-8"))
    )
    used_names = set()
    for page in chapters_directory.glob("*.md"):
        for cell in jupytext.read(page, fmt="md:myst").cells:
            if cell.cell_type == "code" and "remove-cell" not in cell.metadata.get("tags", []):
                imported_name_matches = re.findall(
                    r"from pkteach\S* import (.+)|\bpk\.(\w+)", cell.source
                )
                used_names.update(re.findall(r"\w+", " ".join(map("".join, imported_name_matches))))
    assert "compare" in used_names
    assert used_names - public_names == set()


def test_help_and_dir_list_lazily_loaded_names():
    assert {"read_data", "plots", "rivals", "compare"} <= set(dir(pk))
    help_text = pydoc.render_doc(pk, renderer=pydoc.plaintext)
    # pydoc wraps a long signature to one parameter per line.
    assert re.search(r"^    read_data\(\s*source\b", help_text, re.MULTILINE)
    assert "plots" in help_text


def test_type_checking_imports_match_lazy_exports():
    tree = ast.parse(Path(pk.__file__).read_text(encoding="utf-8"))
    (type_checking_block,) = (node for node in tree.body if isinstance(node, ast.If))
    type_checked_names, star_imported_names = {}, {}
    exec(ast.unparse(type_checking_block.body), {}, type_checked_names)
    exec("from pkteach import *", {}, star_imported_names)
    assert type_checked_names == {
        name: getattr(pk, name) for name in dir(pk) if name != "__version__"
    }
    assert star_imported_names == {
        name: value for name, value in type_checked_names.items() if not inspect.ismodule(value)
    }


def test_cli_help_lists_criteria_without_importing_fitter():
    command = [sys.executable, "-v", "-m", "pkteach", "compare", "--help"]
    process = subprocess.run(command, capture_output=True, check=True)
    import_log = process.stderr
    assert b"import 'pkteach.cli.study'" in import_log
    assert b"pkteach.fitting" not in import_log
    assert ",".join(CRITERIA).encode() in process.stdout
