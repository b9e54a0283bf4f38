"""``%pkteach``, in a real kernel."""

from nbformat.v4 import new_code_cell, new_notebook

from pkteach.site.execution import execute_notebook


def test_magic_sets_exit_code_and_prints_uncoloured_text_to_stdout():
    sources = [
        "%load_ext pkteach.cli.magic",
        "import pkteach, shutil; _ = shutil.copy(pkteach.data.path('indometacin'), 'my data.csv')",
        '%pkteach compare "my data.csv" --filter "time>=1"\nassert _exit_code == 0',
        "%pkteach compare absent.csv\nassert _exit_code == 1",
        "%pkteach compare --nonsense\nassert _exit_code == 2",
        "%pkteach course grade --help\nassert _exit_code == 0",
    ]
    notebook = new_notebook(cells=list(map(new_code_cell, sources)))
    execute_notebook(notebook, timeout=120)
    assert {output.name for cell in notebook.cells for output in cell.outputs} == {"stdout"}
    outputs = ["".join(output.text for output in cell.outputs) for cell in notebook.cells[2:]]
    result_output, missing_file_output, usage_output, help_output = outputs
    assert "σ²" in result_output
    assert "absent.csv" in missing_file_output
    assert "usage: pkteach compare" in usage_output
    assert "usage: pkteach course grade" in help_output
    assert "\x1b" not in "".join(outputs)
