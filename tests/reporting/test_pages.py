"""Escaping, theming and display of HTML pages in a browser and in a notebook."""

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from sklearn.tree import DecisionTreeRegressor

import whyfit
from whyfit.reporting.formulas import convert_tex_to_mathml

MARKUP_NAME = '<img src=x onerror="window.hit=1"></svg><script>window.hit=1</script>[bold]$x$\x1b[2J'


@pytest.fixture(scope="module")
def diagnosis():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": 123456.789 + rng.normal(size=300)})
    y = (X.a + rng.normal(size=300)).rename(MARKUP_NAME + "!")
    return whyfit.diagnose(DecisionTreeRegressor(), X.assign(**{MARKUP_NAME: y}), y, n_jobs=1)


def open_page(browser, path, **context):
    page, requests = browser.new_page(**context), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    return page, requests


def test_names_are_escaped_and_page_makes_no_requests(browser, diagnosis, tmp_path):
    html = diagnosis.to_html(tmp_path / "d.html")
    page, requests = open_page(browser, tmp_path / "d.html")
    assert len(requests) == 1 and page.evaluate("window.hit") is None
    assert page.locator("img, script").count() == 0 and "<script>window.hit" in page.inner_text(".lead")
    ids = page.eval_on_selector_all("[id]", "all => all.map(element => element.id)")
    assert page.locator("figure svg").count() == page.locator("figcaption").count() >= 3 and len(ids) == len(
        set(ids)
    )
    assert (
        "\x1b" not in str(diagnosis)
        and "[bold]" in str(diagnosis)
        and "12345" not in html.replace("12345px", "").split("<svg")[0]
    )


def test_page_supports_phone_width_dark_mode_and_print(browser, diagnosis, tmp_path):
    diagnosis.to_html(tmp_path / "d.html")
    page, _ = open_page(
        browser, tmp_path / "d.html", viewport={"width": 375, "height": 700}, color_scheme="dark"
    )
    background_script = "getComputedStyle(document.querySelector('.whyfit')).backgroundColor"
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate(background_script) == "rgb(20, 23, 28)"
    page.emulate_media(media="print")
    assert page.evaluate(background_script) == "rgb(255, 255, 255)"


def test_mathml_drops_scripts_and_links():
    assert "<script" not in convert_tex_to_mathml(
        r"\text{<script>alert(1)</script>}"
    ) and "href" not in convert_tex_to_mathml(r"\href{javascript:x}{y}")


def test_a_notebook_shows_the_page_and_the_plot():
    source = "import whyfit; result = whyfit.forecast([10, 20, 40], [0.4, 0.3, 0.25]); result"
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(text) for text in (source, "result.plot()")]
    )
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    page_output, plot_output = (cell.outputs[-1].data for cell in notebook.cells)
    assert (
        "<svg" in page_output["text/html"]
        and "320 rows" in page_output["text/plain"]
        and "image/png" in plot_output
    )
