import os
import shutil

import pytest

import shapeprior
from shapeprior.batch.runner import Batch
from shapeprior.batch.task import Outcome
from shapeprior.report.segmenting import write_segment_page

NAMES = "() => [...cases.querySelectorAll('tr:not([hidden]) .name b')].map((name) => name.textContent)"


@pytest.mark.skipif(os.name != "posix", reason="needs brackets in a file name")
def test_the_batch_page_ranks_sorts_filters_and_keeps_names_as_text(
    organ_folder, organ_model, tmp_path, in_browser
):
    scans, markup = shutil.copytree(organ_folder / "test/images", tmp_path / "scans"), "=1+1<img src=x>"
    (scans / f"{markup}.nii.gz").write_text("no scan")
    batch = shapeprior.load(organ_model).segment_all(scans, tmp_path / "out")
    first, ascending, descending, found, pictures, strays = in_browser(
        tmp_path / "out/report.html",
        f"""const names = {NAMES}, seen = [names()], box = document.querySelector("[type=search]");
        for (const click of [1, 2]) {{ cases.tHead.rows[0].cells[3].click(); seen.push(names()); }}
        box.value = "N_06"; box.oninput();
        const pictures = document.querySelectorAll(".plane image");
        return [...seen, names(), pictures.length, document.images.length];""",
    )
    failed, *ranked = sorted(
        batch.cases, key=lambda case: (case["status"] == "ok", case["expected_dice"] or 0)
    )
    assert first == [case["case"] for case in (failed, *ranked)]
    model = shapeprior.load(organ_model)
    area = {name: model.segment(scans / f"{name}.nii.gz").measurements[0]["area_mm2"] for name in first[1:]}
    assert ascending == [*sorted(area, key=area.get), failed["case"]]
    assert descending == [*sorted(area, key=area.get, reverse=True), failed["case"]]
    assert (found, pictures, strays) == (["organ_06"], 3, 0)
    assert "\n=" not in (tmp_path / "out/cases.csv").read_text("utf-8")


def test_a_large_page_stays_small_and_keeps_the_doubtful_pictures(tmp_path):
    cases = [
        {"case": f"c{n}", "status": "ok", "message": "", "expected_dice": 1 - n / 4000} for n in range(2000)
    ]
    write_segment_page(
        {1: "organ"},
        "sizes",
        tmp_path / "page.html",
        Batch(tmp_path, cases, {"version": "1", "model_sha256": "0"}, 0),
        lambda name: Outcome("ok", details={"preview": f"<svg id='{name}'>{' ' * 20_000}</svg>"}),
    )
    page = (tmp_path / "page.html").read_bytes()
    assert len(page) < 25e6
    assert b"id='c1999'" in page and b"id='c0'" not in page and b"<b>c0</b>" in page


def test_a_slider_moves_the_models_outline(organ_model, tmp_path, in_browser):
    shapeprior.load(organ_model).report(tmp_path / "model.html")
    mean, at_rest, moved, points = in_browser(
        tmp_path / "model.html",
        """const shown = (place) => document.querySelector(`${place} .views:not([hidden])`).innerHTML;
        const before = [shown("main >"), shown(".mode")], slider = document.querySelector(".mode input");
        slider.value = 2; slider.dispatchEvent(new Event("input"));
        const points = document.querySelector(".chart").querySelectorAll("circle");
        return [...before, shown(".mode"), points.length];""",
    )
    assert mean == at_rest != moved and moved.count("<path") >= 3
    assert points == 5
