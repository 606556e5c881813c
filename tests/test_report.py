"""The pages, in a real browser, with names that would run as code if they were taken for markup."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import harbatch
from harbatch.views import of_labels
from tests.support.outputs import extraction, person

NASTY = '=</script><img src=x onerror="document.title=1">'
NAME = "/<b>a&b<script>alert(1)<!--.mp4"


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    people = {
        f"/{n}.mp4": [person("wave", seed=n), person("squat", 4, 8, seed=n)] for n in range(5)
    }
    extraction(
        folder / "extract", people | {NAME: [person("wave"), person("squat", track=1, x=400)]}
    )
    extraction(folder / "extract", {f"/failed{NAME}": []}, status="failed", error=NASTY)
    quoted = NASTY.replace('"', '""')
    text = "".join(f'{n},"{quoted}",0,4,train\n{n},squat,4,8,train\n' for n in range(4))
    (folder / "labels.csv").write_text(
        f'video,label,start_s,end_s,split\n{text}4,"{quoted}",0,8,test\n'
    )
    harbatch.build(folder / "extract", folder / "labels.csv", folder / "build")
    harbatch.train(folder / "build", folder / "train", epochs=60)
    harbatch.label(folder / "extract", folder / "train", folder / "label")
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "console",
        lambda message: problems.append(message.text) if message.type == "error" else None,
    )
    page.on(
        "request",
        lambda r: None if r.url.startswith(("file:", "data:", "blob:")) else problems.append(r.url),
    )
    yield page
    page.close()
    assert not problems


@pytest.mark.parametrize(
    ("stage", "heading", "canvases"),
    [
        ("extract", "Failures by cause", 0),
        ("build", "Examples", 8),
        ("train", "Worst mistakes", 4),
        ("label", "Timelines", 1),
    ],
)
def test_every_page_shows_names_as_text(outputs, page, stage, heading, canvases):
    page.goto(Path(harbatch.report(outputs / stage)).as_uri())
    expect(page.get_by_role("heading", name=heading)).to_be_visible()
    assert NASTY in page.inner_text("main")
    assert page.title().startswith("harbatch")
    assert page.locator("canvas").count() == canvases
    if canvases:
        (canvas := page.locator("canvas").first).scroll_into_view_if_needed()
        before = canvas.evaluate("c => c.toDataURL()")
        for _ in range(50):
            page.wait_for_timeout(50)
            if (now := canvas.evaluate("c => c.toDataURL()")) != before:
                break
        assert now != before


def test_a_page_says_when_it_samples(outputs, page, tmp_path, monkeypatch):
    monkeypatch.setattr(of_labels, "MAX_TIMELINES", 2)
    page.goto(Path(harbatch.report(outputs / "label", tmp_path / "page.html")).as_uri())
    assert "Showing 2 of 6 videos" in page.inner_text("main")


def test_a_correction_goes_through_build_and_train(outputs, page, tmp_path):
    page.goto(Path(harbatch.report(outputs / "label")).as_uri())
    panel = page.locator(".review")

    def go_to(*words):
        for key in ["ArrowLeft"] * 12 + ["ArrowRight"] * 12:
            if all(word in panel.inner_text() for word in words):
                return
            page.keyboard.press(key)
        raise AssertionError(words)

    go_to(NAME, "Person 0")
    for key in "1p":  # the first class, done by the other person
        page.keyboard.press(key)
    go_to("/0.mp4, 0:00.0")
    page.keyboard.press("2")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(tmp_path / "corrections.csv")

    harbatch.build(
        outputs / "extract",
        [outputs / "labels.csv", tmp_path / "corrections.csv"],
        tmp_path / "set",
        val=0,
        test=0,
    )
    clips = harbatch.read_clips(tmp_path / "set", "train")
    assert clips.classes == [NASTY, "squat"]
    assert Counter(clips.label) == {NASTY: 16, "squat": 20}
    assert clips.label[clips.track_id == 1].tolist() == [NASTY] * 4
    assert (
        harbatch.train(tmp_path / "set", tmp_path / "model", epochs=1).metrics["test"]["clips"] == 8
    )
