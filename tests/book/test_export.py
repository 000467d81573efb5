"""The slide decks and the PDF, from the built book and from a page of oversized content."""

import re
from functools import cache

import pytest
from matplotlib.image import imsave
from playwright.sync_api import expect
from pypdf import PdfReader

from export.pdf import write_pdf
from export.site import Page, read_pages
from export.slides import write_decks

MIN_FONT_SIZE = 20  # px, on a slide of 1280 by 720
# Measures each slide after reveal.js has started, independently of deck.js.
FIND_SLIDE_FAULTS = """async (minFontSize) => {
  await deckStarted;
  for (const section of Reveal.getSlides()) section.style.display = "block";
  return Reveal.getSlides().flatMap((section) => {
    const slide = section.querySelector(".slide"), body = slide.querySelector(".body");
    const box = slide.getBoundingClientRect();
    const isOutside = (element) => {
      const { left, right, top, bottom } = element.getBoundingClientRect();
      return left < box.left || right > box.right || top < box.top || bottom > box.bottom;
    };
    const faults = {
      "hidden": box.height < 100,
      "overflow": [...slide.querySelectorAll("h2, p, li, img, input, mjx-math")].some(isOutside),
      "small text": parseFloat(getComputedStyle(body).fontSize) < minFontSize,
      "missing image": [...slide.querySelectorAll("img")].some((image) => !image.naturalWidth),
      "TeX": slide.querySelector("mjx-merror, .math:not(:has(mjx-math))"),
    };
    const heading = slide.querySelector("h2").textContent;
    return Object.keys(faults).filter((name) => faults[name]).map((name) => [name, heading]);
  });
}"""
WIDE_FORMULA = " + ".join(f"x_{{{index}}}" for index in range(18))
OVERSIZED_ARTICLE = rf"""<article><section id="top"><h1>1. Oversized</h1>
<section id="formula"><h2>Formula</h2>
<p>{"An earlier sentence. " * 30}We add <span class="math">\(x\)</span> as in Fig. 2:</p>
<div class="math"><span class="eqno">(1.1)</span>\[{WIDE_FORMULA} = 987\]</div>
<p>where all are real. A later sentence, with a <a href="#code">link</a>.</p>
<figure><img src="tall.png" alt="Tall">
<figcaption><p>{"A long caption. " * 60}</p></figcaption></figure>
</section>
<section id="code"><h2>Code</h2>
<pre>{"argument, " * 30}last_argument</pre>
<table><tr>{"<td>1234567890</td>" * 12}<td>last_column</td></tr></table>
<div class="solution admonition"><div class="math">\[654\]</div></div>
<details class="sd-dropdown"><summary>Why?</summary>collapsed_answer</details>
</section></section></article>"""


@pytest.fixture
def oversized_page(built_book, tmp_path):
    (tmp_path / "page.html").write_text(OVERSIZED_ARTICLE)
    imsave(tmp_path / "tall.png", [[0] * 100] * 3000)
    return Page(built_book, tmp_path.resolve() / "page.html", "1. Oversized", "Part I")


@pytest.fixture(scope="module")
def offline_context(browser):
    with browser.new_context(offline=True) as context:
        yield context


@pytest.fixture
def tab(offline_context):
    with offline_context.new_page() as page:
        yield page


@pytest.fixture(scope="module")
def decks(built_book, tmp_path_factory):
    """The directory of the book's decks, moved after they were written."""
    directory = tmp_path_factory.mktemp("decks")
    write_decks(read_pages(built_book), directory / "slides")
    return (directory / "slides").rename(directory / "moved")


def test_every_chapter_has_a_complete_deck_whose_slides_fit(built_book, decks, tab):
    chapters = sorted(built_book.glob("book/*/[0-9][0-9]-*.html"), key=lambda path: path.name)
    links = re.findall(r'<a href="(.+?)"', (decks / "index.html").read_text("utf-8"))
    assert links == [chapter.name for chapter in chapters] and len(links) >= 20
    all_slides = ""
    for chapter in chapters:
        deck = (decks / chapter.name).read_text("utf-8")
        assert "slide equation" in deck and "slide question" in deck, chapter.name
        body = chapter.read_text("utf-8").partition('id="exercises"')[0]
        for markup in ("<figure", ">Learning objectives<"):
            assert deck.count(markup) == body.count(markup), chapter.name
        head, slides, tail = re.fullmatch(r"(?s)(.*?)(<section>.*</section>)(.*)", deck).groups()
        all_slides += slides
    # One page with every deck's slides loads MathJax once, which is several times faster.
    (decks / "all.html").write_text(head + all_slides + tail, "utf-8")
    tab.goto((decks / "all.html").as_uri(), timeout=0)
    assert tab.evaluate(FIND_SLIDE_FAULTS, MIN_FONT_SIZE) == []

    urls = tab.evaluate("[...document.querySelectorAll('[src], link')].map(e => e.src || e.href)")
    assert [url for url in urls if not url.startswith((decks.as_uri(), "data:"))] == []


def test_deck_opens_offline_and_reveals_an_answer_on_a_key_press(decks, tab):
    errors = []
    tab.on("requestfailed", lambda request: errors.append(request.url))
    tab.on("pageerror", errors.append)
    tab.goto((decks / "01-rod.html").as_uri())
    tab.evaluate("deckStarted")
    tab.keyboard.press("End")
    expect(tab.locator(".present .prompt")).to_be_visible()
    expect(tab.locator(".present .fragment")).to_be_hidden()
    tab.keyboard.press("Space")
    expect(tab.locator(".present .fragment")).to_be_visible()
    assert errors == []


def test_oversized_slides_are_fitted_and_overflow_without_that(oversized_page, tab, tmp_path):
    write_decks([oversized_page], tmp_path / "slides")
    tab.goto((tmp_path / "slides/page.html").as_uri())
    assert tab.evaluate(FIND_SLIDE_FAULTS, 0) == []
    (equation,) = tab.locator(".equation .body").all_text_contents()  # none from the solution
    assert re.search(r"(?s)We add.*Fig\. 2:.*where all are real\.$", equation)
    assert 0 < equation.count("An earlier sentence") < 15
    tab.add_style_tag(content=".body { font-size: 40px !important }")
    assert tab.evaluate(FIND_SLIDE_FAULTS, 0) == [["overflow", "Formula"]] * 2


def test_pdf_has_correct_page_numbers_and_cuts_nothing_off(
    built_book, oversized_page, browser, tmp_path
):
    (notation,) = (page for page in read_pages(built_book) if page.path.stem == "notation")
    page_count = write_pdf([notation, oversized_page], tmp_path / "book.pdf", browser)
    reader = PdfReader(tmp_path / "book.pdf")
    assert page_count == len(reader.pages) > 5

    @cache
    def extract_text(page_number):
        return " ".join(reader.pages[int(page_number) - 1].extract_text().split())

    for title in ("Throughout", "Abbreviations", "Formula"):
        page_number = re.search(rf"{title} (\d+)", extract_text(2))[1]
        assert title in extract_text(page_number)
        assert page_number in extract_text(page_number)[:50].split()  # the margins are drawn first
    text = "".join(map(extract_text, range(int(page_number), page_count + 1)))
    for expected in ("987", "(1.1)", "last_argument", "last_column", "654", "collapsed_answer"):
        assert expected in text
    titles = [item.title for item in reader.outline if not isinstance(item, list)]
    assert titles == ["Contents", notation.title, "1. Oversized"]


def test_pdf_with_faults_is_not_written(oversized_page, browser, tmp_path):
    faults = r'<p class="math">\(x^2^3\)</p><img src="no.png"><pre style="width: 2000px">x</pre>'
    oversized_page.path.write_text(f"<article><h1>Faulty</h1>{faults}</article>")
    with pytest.raises(ValueError, match=r'(?s)Invalid formula in "Faulty".*Missing.*Too wide'):
        write_pdf([oversized_page], tmp_path / "book.pdf", browser)
    assert not (tmp_path / "book.pdf").exists()


def test_unbuilt_book_raises_with_the_command(tmp_path):
    with pytest.raises(ValueError, match="make book"):
        read_pages(tmp_path)
