"""Drive a JupyterLite notebook through its interface, for the browser tests and the benchmark."""

from typing import Any

from playwright.sync_api import Locator, Page

_NOTEBOOK_PANEL_JS = "window.jupyterapp?.shell.currentWidget"
_EXECUTE_CODE_JS = """async (code) => {
  const request = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({ code });
  let output = "";
  request.onIOPub = ({ content }) => (output += content.text ?? (content.ename ? `Error: ${content.evalue}` : ""));
  await request.done;
  return output;
}"""  # noqa: E501
_IS_OUTPUT_PAINTED_JS = """(cellId) => {
  const cell = jupyterapp.shell.currentWidget.content.widgets.find((cell) => cell.model.id == cellId);
  const shownOutputs = cell.model.outputs.toJSON().slice(0, cell.outputArea.maxNumberOutputs);
  const streams = shownOutputs.filter((output) => output.output_type == "stream");
  const paintedText = cell.outputArea.node.textContent;
  return streams.every(({ text }) => paintedText.includes([text].flat().join("").trim().slice(-40)));
}"""  # noqa: E501


def make_notebook_url(name: str) -> str:
    """Return the site-relative URL of the notebook ``name``, such as ``assignments/moments``."""
    return f"lite/notebooks/index.html?path={name}.ipynb"


class Notebook:
    """A driver for the notebook in ``page``. Creating it waits until the kernel is idle."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        """Wait until the kernel has started and is running no code."""
        self.page.wait_for_function(
            f"{_NOTEBOOK_PANEL_JS}?.sessionContext?.session?.kernel?.status == 'idle'",
            timeout=240_000,
        )

    def get_cells(self) -> list[dict[str, Any]]:
        """Return the cells as they would be saved."""
        cells: list[dict[str, Any]] = self.page.evaluate(
            f"{_NOTEBOOK_PANEL_JS}.model.toJSON().cells"
        )
        return cells

    def locate_cell(self, cell_id: str) -> Locator:
        """Locate the cell with ``cell_id`` on the page."""
        cell_index = [cell["id"] for cell in self.get_cells()].index(cell_id)
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell_index)

    def run_cell(self, cell_id: str, code: str | None = None) -> str:
        """Replace the cell's source with ``code``, if given. Run it, and return its output text."""
        cell = self.locate_cell(cell_id)
        editor = cell.locator(".cm-content")
        editor.click()
        if code is not None:
            editor.press("Control+a")
            self.page.keyboard.insert_text(code)
        self._execute_command("notebook:run-cell")
        # JupyterLab paints text in later animation frames, after the command has resolved.
        self.page.wait_for_function(_IS_OUTPUT_PAINTED_JS, arg=cell_id)
        return "".join(cell.locator(".jp-OutputArea-output").all_inner_texts()).strip()

    def run_all(self) -> None:
        """Choose *Run All Cells*, and wait."""
        self._execute_command("notebook:run-all-cells")

    def execute(self, code: str) -> str:
        """Run ``code`` in the kernel, outside any cell, and return its printed text or error."""
        output: str = self.page.evaluate(_EXECUTE_CODE_JS, code)
        return output

    def reload(self) -> None:
        """Wait until the last change is saved, and reload the page."""
        self.page.wait_for_function(f"!{_NOTEBOOK_PANEL_JS}.model.dirty", timeout=5_000)
        self.page.reload()
        self.page.get_by_role("button", name="Download", exact=True).wait_for()

    def _execute_command(self, command: str) -> None:
        self.page.evaluate("async (name) => { await jupyterapp.commands.execute(name) }", command)
