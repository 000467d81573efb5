"""Parse MyST Markdown as a flat list of blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import jupytext
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin

PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
for plugin in (colon_fence_plugin, deflist_plugin, dollarmath_plugin, myst_block_plugin):
    PARSER.use(plugin)

DIRECTIVE = re.compile(r" *\{(?P<name>[\w:-]+)\} *(?P<title>.*)")
OPTION = re.compile(r":([\w-]+): *(.*)\n")
EQUATION_END = re.compile(r"\s*\$\$ *\((?P<label>[\w:-]+)\) *$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """A top-level element of a page.

    Attributes
    ----------
    kind
        One of heading, prose, listing, definitions, term and code-cell, or a directive's name.
    text, title, options
        The body, and a directive's argument and options. A code cell's options are its metadata.
    labels
        The cross-reference labels that point to it.
    number
        The number of a figure or an exercise.
    """

    kind: str
    text: str
    title: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    number: str = ""

    @property
    def tags(self) -> list[str]:
        return self.options.get("tags", [])

    @property
    def figure(self) -> dict[str, str]:
        return self.options.get("mystnb", {}).get("figure", {})


@cache  # three of the book's Sphinx extensions read every page
def parse_page(source: str) -> list[Block]:
    """Parse a MyST notebook, with its code cells. Callers share the result, so must not edit it."""
    blocks = []
    for cell in jupytext.reads(source, "md:myst").cells:
        if cell.cell_type == "code":
            block = Block("code-cell", cell.source, options=cell.metadata)
            name = block.figure.get("name")
            blocks.append(replace(block, labels=(name,)) if name else block)
        else:
            blocks.extend(_parse_blocks(cell.source))
    return list(_attach_targets(blocks))


def parse_prose(text: str) -> list[Block]:
    """Parse MyST text that has no code cells."""
    return list(_attach_targets(list(_parse_blocks(text))))


def _parse_blocks(text: str) -> Iterator[Block]:
    lines = text.splitlines()
    for node in SyntaxTreeNode(PARSER.parse(text + "\n")).children:
        assert node.map
        source = "\n".join(lines[slice(*node.map)]).rstrip()
        match node.type:
            case "fence" | "colon_fence" if opening := DIRECTIVE.match(node.info):
                yield from _parse_directive(opening["name"], opening["title"].strip(), node.content)
            case "fence" | "code_block":
                yield Block("listing", source)
            case "heading":
                yield Block("heading", source, title=node.children[0].content)
            case "myst_target":
                yield Block("target", node.content)
            case "dl":
                yield Block("definitions", source)
            case "myst_line_comment":
                pass
            case _:
                yield Block("prose", source)


def _parse_directive(name: str, title: str, body: str) -> Iterator[Block]:
    options = {}
    while option := OPTION.match(body):
        options[option[1]] = option[2]
        body = body[option.end() :]
    if name == "glossary":  # terms are unindented, and their definition is indented
        for terms, definition in re.findall(r"(?m)((?:^\S.*\n)+)((?:^ .*\n|^\n)*)", body):
            names = terms.splitlines()
            labels = tuple(map(make_term_label, names))
            yield Block("term", definition, title=", ".join(names), labels=labels)
    else:
        labels = tuple(options[key] for key in ("label", "name") if key in options)
        yield Block(name, body.strip("\n"), title, options, labels)


def make_term_label(term: str) -> str:
    """Return the label of a glossary term."""
    return "term-" + "-".join(term.lower().split())


def _attach_targets(blocks: list[Block]) -> Iterator[Block]:
    """Move each target, such as `(ch-rod)=`, into the labels of the next block."""
    pending_labels: list[str] = []
    for block in blocks:
        if block.kind == "target":
            pending_labels.append(block.text)
        else:
            yield replace(block, labels=(*block.labels, *pending_labels))
            pending_labels = []
