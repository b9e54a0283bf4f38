"""Print a built site as one PDF, with solutions open: ``python -m tools.pdf SITE FILE``."""

import argparse
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, NameObject

from pkteach.notebooks.pages import list_page_names
from pkteach.paths import get_source_directory
from pkteach.site.server import serve_directory
from tools.chromium import launch_chromium

# Expand every collapsed section, except the code that draws figures.
_EXPAND_SECTIONS_JS = """async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  for (const section of document.querySelectorAll("article details:not(.hide)")) section.open = true;
  for (const section of document.querySelectorAll(".toggle-hidden")) section.classList.remove("toggle-hidden");
}"""  # noqa: E501
_FOOTER_HTML = """<div style="width: 100%; font: 8pt sans-serif; text-align: center; color: #555">
<span class="title"></span> · <span class="pageNumber"></span></div>"""


def write_pdf(site_directory: Path, output_path: Path) -> None:
    """Print every page in the book's order, with a bookmark for each."""
    writer, first_pdf_page_by_path = PdfWriter(), {}
    with serve_directory(site_directory) as base_url, launch_chromium() as browser:
        browser_page = browser.new_page(color_scheme="light")
        # Block address.js, which would put the temporary server's URL in the PDF.
        browser_page.route("**/address.js*", lambda route: route.abort())
        for page_name in list_page_names(get_source_directory()):
            if not (site_directory / f"{page_name}.html").is_file():
                raise SystemExit(
                    f"{site_directory} lacks {page_name}.html: build the whole book first"
                )
            browser_page.goto(f"{base_url}{page_name}.html", wait_until="networkidle")
            first_pdf_page_by_path[f"/{page_name}.html"] = len(writer.pages)
            title = browser_page.title().rpartition(" — ")[0] or browser_page.title()
            browser_page.evaluate("title => { document.title = title }", title)  # for the footer
            writer.append(BytesIO(_print_page(browser_page)), outline_item=title)
    _convert_to_internal_links(writer, base_url, first_pdf_page_by_path)
    writer.compress_identical_objects()
    writer.write(output_path)


def _print_page(page: Page) -> bytes:
    page.wait_for_function("!document.querySelector('.pk-explorer:not([data-state])')")
    page.evaluate(_EXPAND_SECTIONS_JS)
    return page.pdf(
        format="A4",
        scale=0.8,
        margin={"top": "18mm", "bottom": "20mm", "left": "20mm", "right": "20mm"},
        print_background=True,
        display_header_footer=True,
        header_template="<span></span>",
        footer_template=_FOOTER_HTML,
    )


def _convert_to_internal_links(
    writer: PdfWriter, base_url: str, first_pdf_page_by_path: dict[str, int]
) -> None:
    """Replace links to ``base_url``, the temporary server, with links to pages of the PDF."""
    for pdf_page in writer.pages:
        for annotation in pdf_page.annotations or ():
            link_annotation = annotation.get_object()
            url = link_annotation.get("/A", {}).get("/URI", "")
            if url.startswith(base_url):
                del link_annotation["/A"]
                if (start_index := first_pdf_page_by_path.get(urlsplit(url).path)) is not None:
                    destination_page = writer.pages[start_index].indirect_reference
                    link_annotation[NameObject("/Dest")] = ArrayObject(
                        [destination_page, NameObject("/Fit")]
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("file", type=Path)
    args = parser.parse_args()
    write_pdf(args.site, args.file)
    print(f"Wrote {args.file}")
