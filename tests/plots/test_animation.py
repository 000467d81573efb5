import base64
import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import expect

from helpers.plots import animate

COLOURS = ["red", "lime", "blue"]
MARKUP = '"></script><b>bold</b>'


def build_animation(label=str, alt="Three colours."):
    figure = Figure(figsize=(7.5, 2))
    return animate(figure, figure.set_facecolor, iter(COLOURS), alt=alt, label=label)


def read_colour(image):
    data = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return COLOURS[np.argmax(Image.open(io.BytesIO(data)).getpixel((0, 0))[:3])]


def test_player_starts_paused_and_toggles_between_play_and_pause(browser):
    page = browser.new_page(offline=True)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.set_content(build_animation()._repr_html_())
    image, button = page.get_by_alt_text("Three colours."), page.get_by_role("button")
    for clicks, milliseconds, colour, button_text in [
        (0, 1000, "red", "Play"),
        (1, 250, "lime", "Pause"),
        (1, 1000, "lime", "Play"),
        (1, 1000, "blue", "Play"),
        (1, 50, "red", "Pause"),
    ]:
        if clicks:
            button.click()
        page.clock.run_for(milliseconds)
        assert (read_colour(image), button.inner_text()) == (colour, button_text)


def test_the_keyboard_moves_only_its_own_animation(browser):
    page = browser.new_page(offline=True)
    page.set_content(2 * build_animation()._repr_html_())
    page.get_by_role("slider").last.press("ArrowRight")
    assert [read_colour(image) for image in page.locator("img").all()] == ["red", "lime"]
    expect(page.locator("span")).to_have_text(["red", "lime"])


def test_labels_are_escaped_and_fit_a_narrow_viewport(browser):
    page = browser.new_page(viewport={"width": 320, "height": 600}, offline=True)
    page.set_content(build_animation(label=lambda _: MARKUP, alt=MARKUP)._repr_html_())
    expect(page.locator("span")).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_attribute("alt", MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_tall_animation_and_its_controls_fit_a_short_viewport(browser):
    figure = Figure(figsize=(6, 8))
    animation = animate(figure, figure.set_facecolor, COLOURS, alt="Three colours.", label=str)
    page = browser.new_page(viewport={"width": 1280, "height": 650}, offline=True)
    page.set_content(animation._repr_html_())
    assert 300 < page.locator(".animation").bounding_box()["height"] < 480


def test_without_scripts_the_first_frame_shows_and_the_controls_do_not(browser):
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.set_content(build_animation()._repr_html_())
    assert page.locator("img").is_visible() and read_colour(page.locator("img")) == "red"
    assert not page.locator("button").is_visible()


def test_the_figure_is_closed():
    figure = plt.figure()
    animate(figure, figure.set_facecolor, COLOURS, alt="Three colours.", label=str)
    assert not plt.fignum_exists(figure.number)


@pytest.mark.parametrize(
    ("frames", "alt", "message"), [([1], "A line.", "two frames"), ([1, 2], " ", "blank")]
)
def test_bad_input_is_refused(frames, alt, message):
    with pytest.raises(ValueError, match=message):
        animate(Figure(), print, frames, alt=alt, label=str)
