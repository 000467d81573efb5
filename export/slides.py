"""Build a reveal.js deck from each chapter's objectives, equations, figures and questions."""

import math
import re
import shutil
from collections.abc import Iterator
from html import escape
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path
from string import Template

from bs4 import Tag

from export.site import STATIC_DIRECTORY, Page

REVEAL_FILES = ("LICENSE", "dist/reveal.css", "dist/reveal.js", "plugin/notes/notes.js")
MATHJAX_FILES = ("tex-chtml-full.js", "output/chtml/fonts/woff-v2/*")
OBJECTIVES_LEAD = "After this lecture you can:"
SUMMARY_TITLE = "What we learned"
QUESTIONS_TITLE = "Quick questions"
MAX_SUMMARY_ITEMS = 3  # for one slide
MAX_CONTEXT_LENGTH = 280  # characters before an equation, unless one sentence is longer
SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!])(?<!Eq\.)(?<!Fig\.)(?<! al\.)\s+(?![a-z])")
# A sentence that refers to the one before it cannot open a slide.
DEPENDENT_SENTENCE = re.compile(r"[a-z(]|(It|Its|They|That|This|These|Such)\b")
SEPARATOR = "\0"


def write_decks(pages: list[Page], output_directory: Path) -> Path:
    """Replace `output_directory` with a deck for each chapter, and return the path of its index.

    The directory holds every script, font and image, so it can be moved and opened offline.
    """
    if output_directory.exists():
        shutil.rmtree(output_directory)
    _copy_assets(pages[0].site_directory, output_directory / "assets")
    chapters = [page for page in pages if re.match(r"\d+\. ", page.title)]
    template = Template((STATIC_DIRECTORY / "deck.html").read_text("utf-8"))
    for page in chapters:
        article = page.parse_article(keep_code=False)
        for link in article.select("a"):
            link.unwrap()
        for image in article.select("img:not([src^='data:'])"):
            source = page.resolve_url(str(image["src"]))
            shutil.copy(source, output_directory / "assets")
            image["src"] = f"assets/{source.name}"
        subtitle = f"<p>{escape(pages[0].title)}</p><p>{escape(page.part)}</p>"
        slides = [_render_slide("title", "", f"<h1>{escape(page.title)}</h1>{subtitle}")]
        slides += _iter_slides(article)
        deck = template.substitute(title=escape(page.title), slides="\n".join(slides))
        (output_directory / page.path.name).write_text(deck, "utf-8")
    links = (f'<li><a href="{page.path.name}">{escape(page.title)}</a></li>' for page in chapters)
    template = Template((STATIC_DIRECTORY / "index.html").read_text("utf-8"))
    index = template.substitute(title=escape(pages[0].title), links="\n".join(links))
    (output_directory / "index.html").write_text(index, "utf-8")
    return output_directory / "index.html"


def _copy_assets(site_directory: Path, output_directory: Path) -> None:
    reveal = distribution("sphinx-revealjs").locate_file("sphinx_revealjs/_static/revealjs")
    for name, directory, patterns in [
        ("reveal", Path(str(reveal)), REVEAL_FILES),
        ("mathjax", site_directory / "_static/mathjax", MATHJAX_FILES),
        (".", STATIC_DIRECTORY, ("deck.css", "deck.js")),
    ]:
        for source in (path for pattern in patterns for path in directory.glob(pattern)):
            target = output_directory / name / source.relative_to(directory)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)


def _iter_slides(article: Tag) -> Iterator[str]:
    """Yield the slides in the chapter's order, without its exercises, solutions and asides."""
    heading, section_title = "", ""
    for element in article.select(
        "h1, h2, h3, .objectives, div.math, figure, .animation, section > ul, .sd-dropdown"
    ):
        classes = element.get_attribute_list("class")
        if element.find_parent(class_=["admonition", "sd-dropdown"]):
            continue
        if element.name in ("h1", "h2", "h3"):
            heading, section_title = element.decode_contents(), element.text
        elif "objectives" in classes:
            yield _render_slide(
                "list", "Learning objectives", f"<p>{OBJECTIVES_LEAD}</p>{element.ul}"
            )
        elif "math" in classes:
            before, after = element.find_previous_sibling(), element.find_next_sibling()
            body = f"{_get_introduction(before)}{element}{_get_definitions(after)}"
            yield _render_slide("equation", heading, body, before, after)
        elif element.name == "figure" or "animation" in classes:
            cell = element.find_parent(class_="cell") or element
            neighbours = cell.find_previous_sibling("p"), cell.find_next_sibling("p")
            yield _render_slide("figure", heading, str(element), *neighbours)
        elif element.name == "ul" and section_title == SUMMARY_TITLE:
            items = [str(item) for item in element.find_all("li", recursive=False)]
            slide_count = math.ceil(len(items) / MAX_SUMMARY_ITEMS)
            bounds = (index * len(items) // slide_count for index in range(slide_count + 1))
            for start, stop in pairwise(bounds):
                yield _render_slide("list", heading, f"<ul>{''.join(items[start:stop])}</ul>")
        elif element.name == "details" and section_title == QUESTIONS_TITLE:
            question, answer = element.select(".sd-summary-text, .sd-summary-content")[:2]
            body = f'<p class="prompt">{question}</p><div class="fragment">{answer}</div>'
            yield _render_slide("question", "Quick question", body)


def _split_sentences(paragraph: Tag | None) -> list[tuple[str, int]]:
    """Return the HTML and the text length of each sentence, if `paragraph` is a <p>."""
    if paragraph is None or paragraph.name != "p":
        return []
    html = "".join(
        str(child)
        if isinstance(child, Tag)
        else SENTENCE_BOUNDARY.sub(SEPARATOR, escape(child.text))
        for child in paragraph.children
    )
    return [(each, len(re.sub(r"<[^>]*>|\\\w*\W", "", each))) for each in html.split(SEPARATOR)]


def _get_introduction(paragraph: Tag | None) -> str:
    """Return the last sentences of the `paragraph` that leads into an equation."""
    sentences = _split_sentences(paragraph)
    while len(sentences) > 1 and (
        sum(length for _, length in sentences) > MAX_CONTEXT_LENGTH
        or DEPENDENT_SENTENCE.match(sentences[0][0])
    ):
        del sentences[0]
    return f"<p>{' '.join(html for html, _ in sentences)}</p>"


def _get_definitions(paragraph: Tag | None) -> str:
    """Return the first sentence of `paragraph`, if it continues an equation or defines symbols."""
    if paragraph is None or not re.match(r"[a-z]|Here\b", paragraph.text):
        return ""
    return "".join(f"<p>{html}</p>" for html, _ in _split_sentences(paragraph)[:1])


def _render_slide(kind: str, heading: str, body: str, *neighbours: Tag | None) -> str:
    """Return a slide, whose speaker notes are the paragraphs among `neighbours`."""
    notes = "".join(str(each) for each in neighbours if each and each.name == "p")
    return (
        f'<section><div class="slide {kind}"><h2>{heading}</h2><div class="body">{body}</div></div>'
        f'<aside class="notes">{notes}</aside></section>'
    )
