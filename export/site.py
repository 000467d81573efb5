"""Read the pages of the built book, in the order of its sidebar."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup, Tag
from bs4.filter import SoupStrainer

STATIC_DIRECTORY = Path(__file__).with_name("static")
CELL_SOURCE = re.compile(r'(<div class="highlight-ipython3[^>]*><div[^>]*>)<pre>.*?</pre>', re.S)


@dataclass(frozen=True)
class Page:
    """An HTML file of the built book.

    Attributes
    ----------
    site_directory
        The root of the built book.
    path
        The absolute path of the file.
    title, part
        Its title in the sidebar, and the caption of its part, which is empty for the first page.
    """

    site_directory: Path
    path: Path
    title: str
    part: str

    def parse_article(self, keep_code: bool = True) -> Tag:
        """Return the page's content, without the theme's navigation and permalinks.

        With `keep_code` false, the code cells' sources are empty. They hold most of the elements.
        """
        html = self.path.read_text("utf-8")
        article = parse_html(html if keep_code else CELL_SOURCE.sub(r"\1", html), "article")
        for element in article.select(".headerlink, .viewcode-link, details.hide"):
            element.extract()
        return article

    def resolve_url(self, url: str) -> Path:
        """Return the file that a relative `url` on this page refers to."""
        return (self.path.parent / (unquote(urlsplit(url).path) or self.path.name)).resolve()


def parse_html(html: str, tag_name: str) -> BeautifulSoup:
    """Parse the elements of `html` that are named `tag_name`."""
    return BeautifulSoup(html, "html.parser", parse_only=SoupStrainer(tag_name))


def read_pages(site_directory: Path) -> list[Page]:
    """Return the pages of the book that was built into `site_directory`."""
    if not (site_directory / "searchindex.js").exists():  # the last file that a build writes
        raise ValueError(f"There is no built book in {site_directory}. Run `make book` first.")
    index = Page(site_directory, site_directory.resolve() / "search.html", "", "")
    sidebar = parse_html(index.path.read_text("utf-8"), "nav")
    pages, part = [], ""
    for entry in sidebar.select(".bd-docs-nav :is(.caption, a.internal)"):
        text = " ".join(entry.text.split())
        if entry.name == "a":
            pages.append(Page(site_directory, index.resolve_url(str(entry["href"])), text, part))
        else:
            part = text
    return pages
