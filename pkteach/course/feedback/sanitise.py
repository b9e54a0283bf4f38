"""Conversion of a student's Markdown, formulas and HTML to HTML that runs and fetches nothing.

Formgrader shows a notebook's HTML unescaped, in a page that can run code as the instructor. All
student content therefore passes through nh3 last, whatever produced it.
"""

import base64
import html
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from pkteach.course.grading.outputs import (
    INLINE_IMAGE_PATTERN,
    MARKUP_MIME_TYPES,
    SVG_MIME_TYPE,
    Output,
    extract_attached_images,
    is_image_output,
)

HTML_TAGS = """
    a b blockquote br caption center code dd del details div dl dt em font h1 h2 h3 h4 h5 h6 hr i
    img kbd li mark ol p pre s small span strong sub summary sup table tbody td tfoot th thead tr
    u ul
"""
MATHML_TAGS = """
    math menclose mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt mstyle msub msubsup
    msup mtable mtd mtext mtr munder munderover
"""
MATHML_ATTRIBUTES = """
    accent alttext columnalign display displaystyle fence form linethickness lspace mathvariant
    maxsize minsize movablelimits rspace stretchy width
"""
ALLOWED_TAGS = {*HTML_TAGS.split(), *MATHML_TAGS.split()}
ALLOWED_ATTRIBUTES = {tag: set(MATHML_ATTRIBUTES.split()) for tag in MATHML_TAGS.split()} | {
    "a": {"href"},
    "img": {"src", "alt"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
# In characters. Longer text is shown as typed, since some Markdown takes quadratic time to parse.
MAX_FORMULA_LENGTH, MAX_MARKDOWN_LENGTH = 5_000, 30_000
MACRO_PATTERN = re.compile(r"\\(def|(re)?new(command|environment))")  # can expand without limit
BRACKETED_MATH_PATTERN = re.compile(
    r"\\\\?\((.{1,500}?)\\\\?\)|\\\\?\[(.{1,2000}?)\\\\?\]", re.DOTALL
)

# "$5 or $6" and R's "data$time, data$dose" are not formulas, but "h$^{-1}$" and "$k$th" are.
COMMENT_FORMULA_PATTERN = re.compile(
    r"\$\$(?P<block>[^$]+)\$\$"
    r"|(?<!\\)(?!(?<=\w)\$[^$]*\$\w)\$(?P<inline>[^$\n]+)(?<!\\)\$(?!\d)"
)


def sanitise_markdown(markdown_source: str, attachments: Any = None) -> str:
    r"""Render Markdown as Jupyter does, with formulas as MathML, which needs no script.

    Args:
        markdown_source: The Markdown.
        attachments: The images pasted into its cell, as the notebook stores them.

    Returns:
        HTML that is safe to put in any page. Tags that are not allowed are escaped.

    Examples:
        >>> sanitise_markdown("*k* <script>alert(1)</script>")
        '<p><em>k</em> &lt;script&gt;alert(1)&lt;/script&gt;</p>\n'
        >>> "<msup>" in sanitise_markdown(r"$\sigma^2$")
        True
    """
    if len(INLINE_IMAGE_PATTERN.sub("", markdown_source)) > MAX_MARKDOWN_LENGTH:
        return f"<pre>{html.escape(markdown_source)}</pre>"
    image_urls = {
        name: make_image_url(data) for name, data in extract_attached_images(attachments).items()
    }
    return _sanitise_html(_build_parser().render(markdown_source), image_urls)


def sanitise_comment(comment: str) -> str:
    r"""Render a marker's comment as typed, except that ``$formulas$`` become MathML.

    Args:
        comment: The plain text. It is not parsed as Markdown, which would alter arithmetic.

    Returns:
        Inline HTML that is safe to put in any page.

    Examples:
        >>> sanitise_comment("- 1 for 2*a*b\n<b>")
        '- 1 for 2*a*b<br>&lt;b&gt;'
    """
    html_fragments, last_match_end = [], 0
    for formula_match in COMMENT_FORMULA_PATTERN.finditer(comment):
        latex = " ".join((formula_match["inline"] or formula_match["block"]).split())
        html_fragments += [
            html.escape(comment[last_match_end : formula_match.start()]),
            _convert_to_mathml(latex, bool(formula_match["inline"])),
        ]
        last_match_end = formula_match.end()
    html_fragments.append(html.escape(comment[last_match_end:]))
    return _sanitise_html("<br>".join("".join(html_fragments).splitlines()), {})


def sanitise_output(output: Output) -> Output:
    """Sanitise an output, and replace an object's repr with readable text.

    Args:
        output: An output that has passed through an ``OutputFilter``.

    Returns:
        The output, with its Markdown, LaTeX or HTML converted to safe ``text/html``, and the same
        content as ``text/plain``.

    Examples:
        >>> data = {"text/markdown": "**Yes**", "text/plain": "<Markdown object>"}
        >>> sanitise_output({"data": data})["data"]["text/plain"]
        '**Yes**'
    """
    if "data" not in output:
        return output
    sanitised_bundle = {
        mime_type: mime_content
        for mime_type, mime_content in output["data"].items()
        if mime_type not in MARKUP_MIME_TYPES
    }
    mime_type = next(
        (mime_type for mime_type in MARKUP_MIME_TYPES if mime_type in output["data"]), None
    )
    if mime_type and not is_image_output(output):
        markup_source = output["data"][mime_type]
        html_text = (
            _sanitise_html(markup_source, {})
            if mime_type == "text/html"
            else sanitise_markdown(markup_source)
        )
        plain_text = _extract_text(html_text) if mime_type == "text/html" else markup_source
        if plain_text or "<img" in html_text:
            sanitised_bundle |= {
                "text/html": wrap_for_formgrader(html_text),
                "text/plain": plain_text,
            }
    return output | {"data": sanitised_bundle}


def wrap_for_formgrader(html_text: str) -> str:
    """Wrap safe HTML so that neither Formgrader's Markdown parser nor MathJax reads it again."""
    one_line = html_text.replace("\n", "&#10;").replace("\r", "&#13;")  # a blank line would end it
    return f'<div class="tex2jax_ignore">{one_line}</div>'


def make_image_url(mime_bundle: dict[str, str]) -> str:
    """Return a ``data:`` URL for the image in a filtered output or attachment, or ""."""
    if svg_source := mime_bundle.get(SVG_MIME_TYPE):
        return f"data:{SVG_MIME_TYPE};base64,{base64.b64encode(svg_source.encode()).decode()}"
    return next(
        (
            f"data:{mime_type};base64,{encoded_image}"
            for mime_type, encoded_image in mime_bundle.items()
            if mime_type.startswith("image/")
        ),
        "",
    )


def _sanitise_html(html_text: str, image_urls: dict[str, str]) -> str:
    def filter_attribute(tag: str, attribute: str, attribute_value: str) -> str | None:
        if attribute == "href":
            return attribute_value if attribute_value.startswith(("https://", "http://")) else None
        if attribute == "src" and not attribute_value.startswith("data:image/"):
            # Each is used once, so that the page cannot be far larger than the notebook.
            return image_urls.pop(unquote(attribute_value.removeprefix("attachment:")), None)
        return attribute_value

    return nh3.clean(
        html_text,
        tags=ALLOWED_TAGS,
        attributes=ALLOWED_ATTRIBUTES,
        attribute_filter=filter_attribute,
        url_schemes={"http", "https", "data", "attachment"},
        set_tag_attribute_values={"table": {"class": "table"}},  # Formgrader pads no other table
    )


def _extract_text(html_text: str) -> str:
    """Extract the text of sanitised HTML, with a line for each table row."""
    tab_separated = re.sub(r"\s*</t[dh]>\s*", "\t", " ".join(html_text.split()))
    text = nh3.clean(re.sub(r"</(tr|p|div|li|h\d|caption)>|<br>", "\n", tab_separated), tags=set())
    return "\n".join(filter(None, (line.strip(" ") for line in html.unescape(text).split("\n"))))


@cache
def _build_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])
    parser.use(dollarmath_plugin, double_inline=True, allow_labels=False, allow_blank_lines=False)
    parser.use(amsmath_plugin)
    parser.inline.ruler.before("escape", "bracketed_math", _parse_bracketed_math)
    for token_type in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(token_type, _render_math)
    for token_type in ("html_inline", "html_block"):
        parser.add_render_rule(token_type, _render_html_token)
    return parser


def _parse_bracketed_math(state: Any, silent: bool) -> bool:
    r"""Parse ``\(x\)``, ``\[x\]`` and Jupyter's ``\\(x\\)``, as a markdown-it inline rule."""
    match = BRACKETED_MATH_PATTERN.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        token = state.push("math_inline" if match[1] else "math_inline_double", "math", 0)
        token.content = match[1] or match[2]
    state.pos = match.end()
    return True


def _render_html_token(
    _: object, tokens: Sequence[Token], token_index: int, *context: object
) -> str:
    """Escape HTML with a disallowed tag, which nh3 would drop, so that the marker sees it."""
    raw_html = tokens[token_index].content
    return (
        raw_html
        if set(re.findall(r"</?(\w+)", raw_html.lower())) <= ALLOWED_TAGS
        else html.escape(raw_html)
    )


def _render_math(_: object, tokens: Sequence[Token], token_index: int, *context: object) -> str:
    return _convert_to_mathml(
        tokens[token_index].content.strip(), tokens[token_index].type == "math_inline"
    )


@lru_cache(1024)
def _convert_to_mathml(latex: str, is_inline: bool) -> str:
    """Convert a formula to MathML or, if that fails, to its escaped source."""
    escaped_latex = html.escape(latex)
    if len(latex) > MAX_FORMULA_LENGTH or MACRO_PATTERN.search(latex):
        return f"<code>{escaped_latex}</code>"
    try:
        # The converter supports align, but parses the & of aligned as text.
        supported_latex = re.sub(r"\\(begin|end)\{aligned\}", r"\\\1{align*}", latex)
        mathml = convert(supported_latex, display="inline" if is_inline else "block")
    except Exception:  # noqa: BLE001  # the converter's exceptions share no base class
        return f"<code>{escaped_latex}</code>"
    return mathml.replace("<math ", f'<math alttext="{escaped_latex}" ', 1)
