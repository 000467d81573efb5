"""The built book in Chromium, at the width of a phone."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from matplotlib.image import imsave
from playwright.sync_api import expect

HTML = Path(__file__).parents[2] / "_build/html"
PAGES = sorted(path.relative_to(HTML).as_posix() for path in HTML.glob("book/**/*.html"))
FIND_FAULTS = Path(__file__).with_name("faults.js").read_text("utf-8")
MAX_PAGE_BYTES = 5_000_000  # bytes, with its images


@pytest.fixture(scope="module")
def site(built_book, serve):
    with serve(built_book) as address:
        yield address


@cache
def read_anchors(path):
    return {"", *re.findall(r'\sid="([^"]+)"', path.read_text("utf-8"))}


def is_broken_link(link, site, directory):
    address = urlsplit(link.removeprefix(site))
    path = directory / unquote(address.path)
    if not link.startswith(site) or not path.is_file():
        return True
    return path.suffix == ".html" and unquote(address.fragment) not in read_anchors(path)


def find_faults(page, site, directory, name):
    faults, sizes = [], []

    # `page.route` would disable the cache. The `browser` fixture cannot resolve other hosts.
    def record_request(request):
        if not request.url.startswith(site):
            faults.append(["outside request", request.url])

    def record_response(response):
        if not response.url.startswith(site):  # `record_request` has reported it
            return
        if not response.ok:
            faults.append(["missing file", response.url])
        elif response.request.resource_type in ("document", "image", "media"):
            sizes.append(int(response.headers.get("content-length", 0)))

    def record_error(error):
        if "THEBE_JS_URL" not in error.message:  # Jupyter Book declares it twice, and never uses it
            faults.append(["script error", error.message])

    page.on("request", record_request)
    page.on("response", record_response)
    page.on("pageerror", record_error)
    try:
        page.goto(site + name)
        faults.extend(page.evaluate(FIND_FAULTS))
    finally:
        page.remove_listener("request", record_request)
        page.remove_listener("response", record_response)
        page.remove_listener("pageerror", record_error)
    links = page.evaluate(
        "[...document.links].filter(a => a.origin === location.origin).map(a => a.href)"
    )
    faults.extend(
        ["dead link", link] for link in set(links) if is_broken_link(link, site, directory)
    )
    if sum(sizes) > MAX_PAGE_BYTES:
        faults.append(["too large", f"{sum(sizes)} bytes"])
    return faults


def assert_animation_plays(animation):
    image, slider = animation.locator("img"), animation.get_by_role("slider")
    first = image.get_attribute("src")
    animation.get_by_role("button", name="Play").click()
    expect(image).not_to_have_attribute("src", first)
    slider.press("Home")
    expect(image).to_have_attribute("src", first)


@pytest.mark.parametrize("name", [*PAGES, "genindex.html", "search.html"])
def test_a_page_has_no_faults_and_its_animations_play(built_book, site, phone, name):
    assert find_faults(phone, site, built_book, name) == []
    for animation in phone.locator(".animation").all():
        assert_animation_plays(animation)


def test_some_page_has_an_animation(built_book):
    assert any('class="animation' in (built_book / name).read_text("utf-8") for name in PAGES)


def test_search_leads_to_a_chapter(site, phone):
    phone.goto(site + "index.html")
    phone.wait_for_url("**/welcome.html")
    phone.locator(".search-button__button:visible").first.click()
    phone.locator("input[type=search]:visible").fill("Nicolson")
    phone.keyboard.press("Enter")
    phone.locator("#search-results a[href*='01-rod']").first.click()
    expect(phone.locator("article")).to_contain_text("Nicolson")
    assert "01-rod.html" in phone.url


def test_the_phone_menu_leads_to_a_chapter(site, phone):
    phone.goto(site + "book/welcome.html")
    link = phone.locator(".bd-docs-nav a[href*='09-fbm']")
    expect(link).not_to_be_in_viewport()
    phone.locator(".primary-toggle:visible").click()
    link.click()
    phone.wait_for_url("**/09-fbm.html")


MATHJAX = '<script src="mathjax/tex-chtml.js"></script>'
VALID_HTML = rf"""{MATHJAX}
<p id="here">\(\alpha\) <code>$\beta$</code> <a href="#here">Here</a></p>
<img src="dot.png" alt="A dot"> <div class="cell_output"><pre class="output">0.1</pre></div>"""
FAULTY_HTML = [
    ("raw TeX", "<p>$x^2$</p>"),
    ("raw TeX", r'<span class="math">\(x\)</span>'),
    ("TeX error", MATHJAX + r"\(x^2^3\)"),
    ("TeX error", MATHJAX + r"\(\unheardof\)"),
    ("no alt text", '<img src="dot.png">'),
    ("no alt text", '<img src="dot.png" alt="_images/dot.png">'),
    ("warning in an output", '<div class="cell_output"><p class="output stderr">Careful</p></div>'),
    ("warning in an output", '<div class="cell_output"><p class="output traceback">Oh</p></div>'),
    ("warning in an output", '<div class="cell_output"><p class="output">UserWarning: a</p></div>'),
    ("dead link", '<a href="nowhere.html">There</a>'),
    ("dead link", '<a href="page.html#nowhere">There</a>'),
    ("dead link", '<a href="/page.html">There</a>'),
    ("missing file", '<img src="nowhere.png" alt="A dot">'),
    ("outside request", '<img src="OTHER_ORIGIN/dot.png" alt="A dot">'),
    ("script error", "<script>nothing()</script>"),
    ("sideways scrolling", '<details><p style="width: 400px">Wide</p></details>'),
    ("too large", '<img src="3MB.png?1" alt="A dot"> <img src="3MB.png?2" alt="A dot">'),
]


@pytest.fixture(scope="module")
def small_site(built_book, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    (directory / "mathjax").symlink_to(built_book / "_static/mathjax")
    imsave(directory / "dot.png", [[0]])
    (directory / "3MB.png").write_bytes((directory / "dot.png").read_bytes() + bytes(3_000_000))
    return directory


@pytest.mark.parametrize(
    ("fault", "body"), [(None, VALID_HTML), *FAULTY_HTML], ids=lambda text: str(text)[:25]
)
def test_each_fault_is_detected(small_site, serve, phone, fault, body):
    phone.goto("about:blank")  # ends the previous case's requests, whose events may arrive late
    with serve(small_site) as site, serve(small_site) as other_origin:
        body = body.replace("OTHER_ORIGIN/", other_origin)
        (small_site / "page.html").write_text(f"<!doctype html><body>{body}")
        found = {kind for kind, _ in find_faults(phone, site, small_site, "page.html")}
    assert found == {fault} - {None}
