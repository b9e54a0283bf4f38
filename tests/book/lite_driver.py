"""Drive the toolbar above JupyterLite, and read the browser's storage."""

import re
from contextlib import contextmanager

_READ_STORAGE_JS = """async (directory) => {
  const read = (path) => jupyterapp.serviceManager.contents.get(path, { content: true });
  const files = (await read(directory)).content.filter((file) => file.mimetype);
  const models = await Promise.all(files.map((file) => read(file.path)));
  const decode = ({ format, content }) => format == "base64" ? atob(content) : JSON.stringify(content);
  return Object.fromEntries(models.map((model) => [model.name, decode(model)]));
}"""  # noqa: E501


@contextmanager
def open_offline_page(browser, site_url, external_requests, *, block_python=False):
    """Yield a page that reaches only the site. An uncaught error or an HTTP error fails the test.

    The blocked URLs are appended to ``external_requests``.
    """
    host = site_url[: site_url.index("/", len("http://"))]
    page_errors = []

    def record_http_error(response):
        # JupyterLite asks the site for an index of each directory that exists only in the browser.
        if response.status >= 400 and "/api/contents/" not in response.url:
            page_errors.append(response.url)

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(120_000)
        context.route(
            re.compile(f"^(?!{re.escape(host)}/)http"),
            lambda route: (external_requests.append(route.request.url), route.abort()),
        )
        if block_python:
            pending_module = "await new Promise(() => {})"
            context.route(
                "**/pyodide.mjs",
                lambda route: route.fulfill(body=pending_module, content_type="text/javascript"),
            )
        context.on("response", record_http_error)
        context.on("weberror", lambda error: page_errors.append(str(error.error)))
        yield context.new_page()
    assert page_errors == [], page_errors


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def press_and_reload(page, name):
    """Press a button that loads a notebook's page, and wait for that page's toolbar."""
    with page.expect_event("load"):
        press_button(page, name)
    wait_for_toolbar(page)


def wait_for_toolbar(page):
    page.locator("#pk-bar [name=fresh]").wait_for()


def upload_files(page, *paths):
    with page.expect_file_chooser() as chooser:
        press_button(page, "Open a notebook file")
    chooser.value.set_files(paths)


def read_stored_files(page, directory=""):
    """Return the text of each file that the browser stores in ``directory``, by name."""
    return page.evaluate(_READ_STORAGE_JS, directory)


def read_versions(page, stem, directory=""):
    """Return the text of each backup of the file ``stem``, oldest first, and then its own."""
    files = read_stored_files(page, directory)
    names = [name for name in files if re.match(rf"{stem}( \(until .*\))?\.\w+$", name)]
    return [files[name] for name in sorted(names)]
