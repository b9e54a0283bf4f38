"""Parsing of MyST prose into blocks and roles. jupytext splits cells, but not their prose."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role.index import myst_role

_BLOCK_PARSER = (
    MarkdownIt("commonmark")
    .use(colon_fence_plugin)
    .use(dollarmath_plugin)
    .use(myst_block_plugin)
    .disable("inline")
)
# Parses only roles and the syntax that can contain a false one: escapes, code spans and math.
_ROLE_PARSER = MarkdownIt("zero").enable(["escape", "backticks"]).use(dollarmath_plugin)


@dataclass(frozen=True)
class Directive:
    """A fenced ``{name} argument``, with its ``:label:`` and ``:alt:`` options only."""

    name: str
    argument: str
    label: str
    body: str
    alt_text: str


@dataclass(frozen=True)
class Equation:
    """Displayed mathematics that has a label, and so a number."""

    label: str
    latex: str


@dataclass(frozen=True)
class Target:
    """A ``(label)=`` line, and the heading that follows it, if one does."""

    label: str
    heading: str


@dataclass(frozen=True)
class Role:
    """An inline ``{name}`content```, and its start and end offsets in the text."""

    name: str
    content: str
    start: int
    end: int


def iter_blocks(text: str) -> Iterator[str | Directive | Equation | Target]:
    """Yield the MyST-specific blocks and the plain Markdown between them, in order."""
    lines, tokens, last_block_end_line = text.split("\n"), _BLOCK_PARSER.parse(text), 0
    for token_index, token in enumerate(tokens):
        if (
            token.map
            and (block := _parse_block(token, tokens[token_index + 1 : token_index + 3]))
            is not None
        ):
            yield "\n".join(lines[last_block_end_line : token.map[0]])
            yield block
            last_block_end_line = token.map[1]
    yield "\n".join(lines[last_block_end_line:])


def _parse_block(
    token: Token, next_tokens: list[Token]
) -> str | Directive | Equation | Target | None:
    match token.type:
        case "fence" | "colon_fence" if token.info.startswith("{"):
            return _parse_directive(token)
        case "math_block_label":
            return Equation(token.info, token.content.strip())
        case "myst_target":
            is_heading = next_tokens and next_tokens[0].type == "heading_open"
            return Target(token.content, next_tokens[1].content if is_heading else "")
        case "myst_line_comment":
            return ""
    return None


def _parse_directive(fence: Token) -> Directive:
    directive_name, _, argument = fence.info.removeprefix("{").partition("}")
    body_lines, options = fence.content.split("\n"), {}
    while body_lines[0].startswith(":") and not body_lines[0].startswith(":::"):
        option_name, _, option_value = body_lines.pop(0).removeprefix(":").partition(":")
        options[option_name] = option_value.strip()
    label, alt_text = options.get("label", ""), options.get("alt", "")
    return Directive(directive_name, argument.strip(), label, "\n".join(body_lines), alt_text)


def iter_roles(text: str) -> Iterator[Role]:
    """Yield the roles in the paragraphs and headings of ``text``, in order."""
    line_start_offsets = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for block_token in _BLOCK_PARSER.parse(text):
        if block_token.type == "inline" and block_token.map:
            block_start_offset, block_end_offset = (
                line_start_offsets[line] for line in block_token.map
            )
            for token in (
                _ROLE_PARSER.parseInline(text[block_start_offset:block_end_offset])[0].children
                or ()
            ):
                if token.type == "myst_role":
                    role_start_in_block, span_end = token.meta["span"]
                    yield Role(
                        token.meta["name"],
                        token.content,
                        block_start_offset + role_start_in_block,
                        block_start_offset + span_end,
                    )


def _parse_role_with_span(state: StateInline, silent: bool) -> bool:
    """Apply MyST's role rule, and record the token's span, which inline tokens lack."""
    role_start_offset = state.pos
    if is_role := myst_role(state, silent):
        state.tokens[-1].meta["span"] = role_start_offset, state.pos
    return is_role


_ROLE_PARSER.inline.ruler.before("backticks", "myst_role", _parse_role_with_span)
