"""The book's pages, in the order of its contents and with the numbers that Sphinx gives them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from course.problems import insert_problems
from edition.myst import Block, parse_page

# These show what the build computes or are not meant for students.
HTML_ONLY_PAGES = {
    f"book/reference/{name}"
    for name in ("api", "benchmarks", "grading", "instructors", "package-map", "published")
}


@dataclass(frozen=True)
class Page:
    """A source file of the book, with the caption of its part in the contents."""

    name: str  # such as book/heat/01-rod
    part: str
    number: str  # a chapter's number, an appendix's letter, or empty
    blocks: list[Block]

    @property
    def is_chapter(self) -> bool:
        return self.number.isdigit()

    @property
    def title(self) -> str:
        return next(block.title for block in self.blocks if block.kind == "heading")

    @property
    def numbered_title(self) -> str:
        return f"{self.number}. {self.title}" if self.is_chapter else self.title

    @property
    def notebook(self) -> str | None:
        """The path of its notebook in the edition, or None if it has none."""
        if self.name in HTML_ONLY_PAGES:
            return None
        directory = "" if self.number else "reference/"
        return f"{directory}{PurePosixPath(self.name).name}.ipynb"


def get_appendix_letter(name: str) -> str:
    """Return the letter of the page `name` if it is an appendix, or else an empty string."""
    path = PurePosixPath(name)
    return path.name.partition("-")[0].upper() if path.parent.name == "appendices" else ""


def format_item_number(page_number: str, position: int) -> str:
    """Number a figure, an equation or an exercise: 3.1, A.1, or 1 on an unnumbered page."""
    return f"{page_number}.{position}" if page_number else str(position)


def read_pages(root: Path) -> list[Page]:
    """Parse the top-level pages that _toc.yml lists, in order."""
    contents = yaml.safe_load((root / "_toc.yml").read_text("utf-8"))
    chapter_numbers = count(1)
    pages = [_read_page(root, contents["root"], "", "")]
    for part in contents.get("parts", []):
        for name in _expand_page_names(root, part["chapters"]):
            number = (
                str(next(chapter_numbers)) if part.get("numbered") else get_appendix_letter(name)
            )
            pages.append(_read_page(root, name, part["caption"], number))
    return pages


def _expand_page_names(root: Path, entries: list[dict[str, Any]]) -> Iterator[str]:
    for entry in entries:
        pattern = entry.get("file") or entry["glob"]
        for path in sorted(root.glob(f"{pattern}.md")):
            yield path.relative_to(root).with_suffix("").as_posix()


def _read_page(root: Path, name: str, part: str, number: str) -> Page:
    source = insert_problems(root, name, (root / f"{name}.md").read_text("utf-8"))
    blocks = parse_page(source).copy()
    item_counts: Counter[str] = Counter()
    for index, block in enumerate(blocks):
        if block.kind == "exercise" or block.figure.get("caption"):
            item_counts[block.kind] += 1
            blocks[index] = replace(
                block, number=format_item_number(number, item_counts[block.kind])
            )
    return Page(name, part, number, blocks)
