import shutil

import pytest

from tests.report.studies import run_volumes

CHROMIUM = shutil.which("chromium")


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_the_page_and_its_viewer_work_without_errors_or_network(tmp_path):
    from playwright.sync_api import sync_playwright

    address = run_volumes(tmp_path, {"resampling_study": 2, "study_test_size": 10}).html.as_uri()
    errors, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_context(offline=True).new_page()
        # A request that the page's own policy blocks is reported as a console error.
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        canvas = page.frame_locator("iframe").locator("canvas")
        page.locator("iframe").scroll_into_view_if_needed()
        before = canvas.evaluate("canvas => canvas.toDataURL()")
        canvas.click(position={"x": 100, "y": 200})
        after = canvas.evaluate("canvas => canvas.toDataURL()")
        viewer = page.locator("iframe").get_attribute("srcdoc")
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert 'href="http' not in viewer
    assert len(widths) > 8 and all(widths)
    assert before != after
