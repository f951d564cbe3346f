import html
from pathlib import Path

import pytest

import dtrees
from tests.browser import offline_page
from tests.explain.models import fitted
from tests.support import labelled_table

HOSTILE = '"><script>document.title="ran"</script><img src=x onerror=alert(1)> $^$'


def test_the_page_loads_offline_and_runs_nothing_of_the_users(run):
    table = labelled_table().rename(columns={"town": HOSTILE}).replace({"yes": HOSTILE})
    table.assign(**{f"{HOSTILE}id": range(len(table))}).to_csv("rows.csv", index=False)
    assert run("fit", "rows.csv", "--target", "y", "--report", "page.html").status == 0
    with offline_page() as page:
        faults, requests = [], []
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("page.html").absolute().as_uri())
        assert not faults
        assert len(requests) == 1
        assert page.title() == "RandomForestClassifier of y"
        assert not page.locator("script").count()
        assert page.get_by_role("cell", name=HOSTILE, exact=True).count() == 2
        assert "like an id" in page.locator(".warning").inner_text()
        widths = page.locator("img").evaluate_all("images => images.map(one => one.naturalWidth)")
        assert len(widths) == 8 + 6
        assert all(widths)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "seed", "expected"),
    [
        ("booster of many", "many", 1, "Confusion on the given rows, which may be the training"),
        ("extra trees", "value", 0, "Residuals on the training rows, which flatters"),
        ("forest of stumps", "value", 0, "Residuals out of bag"),
        ("single tree", None, 0, "give the report held-out X and y"),
    ],
)
def test_the_page_says_which_rows_it_scored(tmp_path, name, target, seed, expected):
    rows = (labelled_table(target, seed=seed), "y") if target else ()
    dtrees.report(fitted(name), tmp_path / "page.html", *rows)
    assert expected in html.unescape((tmp_path / "page.html").read_text("utf-8"))
