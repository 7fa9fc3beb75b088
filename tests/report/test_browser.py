"""The pages in headless Chromium, opened from disk as a user opens them."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from report_sessions import ODD_CHANNELS, odd_session, write_session

from tracemill.decoding.across_sessions import evaluate_pooled
from tracemill.io.results.netcdf import save_artifact
from tracemill.report.study_page import write_index
from tracemill.settings.steps.report import ReportSettings

pytestmark = pytest.mark.browser

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FULL = "rat #1 & 50%"
DURATIONS_S = {"day2": 9.0, "day10": 100.0}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Jo's study") / "results"
    artifacts, skipped = odd_session()
    sessions = {FULL: write_session(folder / "sessions" / FULL, artifacts, skipped, saved=True)}
    for name, seconds in DURATIONS_S.items():
        few = {"signal": artifacts["signal"].assign(duration_s=seconds)}
        sessions[name] = write_session(
            folder / "sessions" / name, few, {"spikes": "No."}, saved=True
        )
    (folder / "broken #2.log").write_text("Truncated.")
    failure = {"step": "signal", "cause": "<script>alert(1)</script>", "log": "broken #2.log"}
    sessions["broken"] = {"status": "failed", "failure": failure}
    pooled = evaluate_pooled(dict.fromkeys(DURATIONS_S, artifacts["features"]))
    write_index(folder, sessions, pooled, "", ReportSettings())
    save_artifact(pooled, folder / "study" / "classify.nc")
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium and put it on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, results):
    """The index. The test fails on any error, dialog or request that is not for a local file."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("requestfailed", lambda request: trouble.append(request.url))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    page.goto((results / "index.html").as_uri())
    yield page
    page.close()
    assert trouble == []


def first_column(table):
    return table.locator("tbody tr:visible td:first-child").all_inner_texts()


def test_the_sessions_sort_by_number_and_by_name(page):
    table = page.locator("#sessions table")
    assert first_column(table)[0] == "broken"
    table.get_by_role("button", name="Duration").click()
    assert first_column(table) == ["day2", FULL, "day10", "broken"]
    table.get_by_role("button", name="Duration").click()
    assert first_column(table) == ["day10", FULL, "day2", "broken"]
    table.get_by_role("button", name="Session").click()
    assert first_column(table) == ["broken", "day2", "day10", FULL]


def test_the_sessions_are_filtered(page):
    page.locator("#sessions input").fill("DAY")
    assert first_column(page.locator("#sessions table")) == ["day2", "day10"]
    assert page.locator("#sessions output").inner_text() == "2 of 4"


def test_a_session_opens_sorts_its_units_and_leads_back(page):
    page.get_by_role("link", name=FULL).click()
    assert page.locator("h1").inner_text().startswith(FULL)
    assert first_column(page.locator("#signal table").first) == list(ODD_CHANNELS)
    page.locator("nav").get_by_role("link", name="Spikes", exact=True).click()
    page.wait_for_selector("nav a[aria-current][href='#spikes']")
    units = page.locator("#spikes table").first
    units.get_by_role("button", name="Amplitude").click()
    assert first_column(units) == ["3", "2", "1", "$<i>"]
    page.get_by_role("link", name="All sessions").click()
    assert page.locator("h1").inner_text() == "Study"


def test_every_link_leads_somewhere_and_every_image_shows(page, results):
    pages = [results / "index.html", *results.glob("sessions/*/report.html")]
    assert len(pages) == 4
    for path in pages:
        page.goto(path.as_uri())
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(node => node.id)")
        assert len(ids) == len(set(ids))
        for link in map(urlsplit, page.evaluate("[...document.links].map(link => link.href)")):
            assert Path(url2pathname(link.path)).is_file(), link
            assert not link.fragment or link.fragment in ids, link
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert set(widths) == {1250}
        assert "failed to draw" not in page.locator("main").inner_text()


@pytest.mark.parametrize("width", [420, 1280])
def test_no_page_is_wider_than_its_window(page, results, width):
    page.set_viewport_size({"width": width, "height": 800})
    for path in (results / "index.html", results / "sessions" / FULL / "report.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
