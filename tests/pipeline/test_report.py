"""The page of a run or a study, read back as a browser would parse it."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pandas as pd
import pytest

HOSTILE = "<script>alert(1)</script>&amp;\"'><img src=x>"
EXPECTED_TAGS = {
    *("html", "meta", "title", "style", "main", "section", "footer", "h1", "h2", "div", "p"),
    *("span", "small", "b", "i", "table", "thead", "tr", "th", "td"),
    *("svg", "g", "path", "polyline", "circle", "text", "tspan"),
}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.root = Element("document")
        self.open = [self.root]
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        if tag in ("td", "th") and self.open[-1].tag in ("td", "th"):
            self.open.pop()
        element = SubElement(self.open[-1], tag, dict(attributes))
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        while self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        self.open[-1].text = (self.open[-1].text or "") + data

    def section(self, title):
        (found,) = (each for each in self.root.iter("section") if title in each.find("h2").text)
        return found

    def text(self):
        return " ".join(self.root.itertext())


def report(lab, folder):
    path = lab.weir.json("report", folder)["file"]
    text = (lab.folder / path).read_text()
    page = Page(text)
    assert {element.tag for element in page.root.iter()} - {"document"} <= EXPECTED_TAGS
    assert not re.search(r"url\(|@import|\bnan\b|\binf\b", text)
    assert not any({"src", "href"} & set(element.attrib) for element in page.root.iter())
    return page


def rows_of(section):
    return [["".join(cell.itertext()).strip() for cell in row] for row in section.iter("tr")]


def read_axis(section, vertical):
    """Turns coordinates into values, by the ticks' own labels."""
    places, values = [], []
    for line, label in zip(section.iter("path"), section.iter("text"), strict=False):
        if ("H" in line.get("d")) == vertical:
            places.append(float(re.findall(r"[\d.]+", line.get("d"))[int(vertical)]))
            values.append(float(label[0].text.replace("k", "e3")))
    if np.allclose(np.diff(values), np.diff(values)[0]):
        return np.poly1d(np.polyfit(places, values, 1))
    line = np.poly1d(np.polyfit(places, np.log(values), 1))
    return lambda place: np.exp(line(place))


def dots(section, looks=("main", "second", "rest")):
    x, y = read_axis(section, False), read_axis(section, True)
    circles = [each for each in section.iter("circle") if each.get("class") in looks]
    return np.array(sorted((x(float(c.get("cx"))), y(float(c.get("cy")))) for c in circles))


def test_a_run_s_curve_and_confusion_are_its_own(lab):
    table = lab.table("size", rows=600)
    lab.train("--epochs", 300, "--split", "tail", "--val", 0.25, "--batch", 450, model="dense")
    page = report(lab, "run")
    section = page.section("Loss by epoch")
    points = section.find(".//polyline[@class='main']").get("points").split()
    x, y = np.array([point.split(",") for point in points], float).T
    epochs = np.rint(read_axis(section, False)(x)).astype(int)
    assert (epochs[0], epochs[-1]) == (1, 300) and len(epochs) < 300
    losses = lab.history().val_loss[epochs - 1]
    np.testing.assert_allclose(read_axis(section, True)(y), losses, rtol=2e-3)

    expected = pd.crosstab(table["size"][450:], lab.predict("data.csv").prediction[450:])
    heading, *rows = rows_of(page.section("Confusion"))
    assert heading[1:] == [row[0] for row in rows] == list(expected.index)
    assert [list(map(int, row[1:])) for row in rows] == expected.values.tolist()


def test_a_study_s_charts_show_every_trial_where_it_belongs(lab):
    table = lab.table("price")
    flags = ("--vary", "lr=log:1e-4:1e3", "--vary", "f=relu,tanh", "--trials", 20, "--folds", 2)
    result = lab.sweep(*flags, "--optimizer", "sgd", "--epochs", 2, model="dense:8,{f},dense")
    page, trials = report(lab, "study"), lab.trials()
    section, done = page.section("val_loss against lr"), trials[trials.state == "done"]
    assert len(dots(section, ["bad"])) == len(trials) - len(done) > 0
    shown = dots(section)
    np.testing.assert_allclose(shown[:, 0], np.sort(done.lr), rtol=0.02)
    losses = done.sort_values("lr").val_loss
    np.testing.assert_allclose(shown[losses < 5, 1], losses[losses < 5], rtol=0.01)
    assert {"relu", "tanh"} <= set(page.section("against f").itertext())
    memory = dots(page.section("Memory as each trial"))
    np.testing.assert_allclose(memory[:, 1] * 2**20, trials.rss_bytes, rtol=0.01)
    actual = dots(page.section("price, out of fold"), ["cloud"])[:, 0]
    np.testing.assert_allclose(actual, np.sort(table.price), atol=10)
    leaders = [int(row[0]) for row in rows_of(page.section("Leaders"))[1:]]
    assert leaders == [leader["trial"] for leader in result["leaders"]]
    assert "Waiting for data" in page.text()
    settings = dict(rows_of(page.section("Settings")))
    assert settings["folds"] == "2" and not {"fold", "lr"} & settings.keys()


@pytest.mark.parametrize("target", ["size", "price"])
def test_names_stay_text(lab, target):
    def rename(table):
        return table.replace({"small": HOSTILE, "large": "大きい"}).rename(
            columns={target: HOSTILE}
        )

    table = rename(lab.table(target))
    table.to_csv(lab.folder / "named.csv", index=False)
    lab.weir("ingest", "named.csv", "--target", HOSTILE, "-o", "named")
    flags = ("--vary", "<b>=4,5", "--epochs", 1)
    lab.sweep(*flags, model="dense:{<b>},dense", data="named", out="<i>")
    for folder in ("<i>", "<i>/best"):
        assert HOSTILE in report(lab, folder).text()
    assert "val_loss against <b>" in report(lab, "<i>").text()


def test_pages_with_little_to_show(lab):
    lab.table("price")
    lab.train("--val", 0, "--epochs", 1)
    assert "with no validation" in report(lab, "run").text()
    lab.weir.fails(*lab.sweeping("--optimizer", "sgd", "--lr", 1e9))
    assert "1 diverged" in report(lab, "study").text()


def test_many_classes_are_listed_by_recall(lab):
    lab.table(
        "size", 2000, change=lambda table: table.assign(size=[f"c{i}" for i in range(50)] * 40)
    )
    lab.train("--epochs", 1)
    recalls = [float(row[2]) for row in rows_of(report(lab, "run").section("weakest of 50"))[1:]]
    assert len(recalls) == 20 and recalls == sorted(recalls)


def test_where_the_page_goes(lab):
    lab.table("price")
    lab.train("--epochs", 1)
    lab.weir("report", "run/", "-o", "page.html")
    assert lab.weir("report", "run", "-o", "-").stdout == (lab.folder / "page.html").read_text()
    assert "not a page" in lab.weir.fails("report", "run", "-o", "run/run.json")
    assert "data is not a run" in lab.weir.fails("report", "data")
    lab.weir("report", "run")
    lab.train("--epochs", 2)
    assert not (lab.folder / "run/report.html").exists()


def test_models_that_begin_alike_are_told_apart(lab):
    lab.table("price")
    models = [f"dense:16,relu,dense:16,relu,dense:{units},dense" for units in (2, 3)]
    lab.sweep("--model", models[1], "--epochs", 1, model=models[0])
    section = report(lab, "study").section("against model")
    key = dict(line.text.split(" is ") for line in section.findall("p")[1:])
    assert sorted(key.values()) == models
    assert set(key) <= {label.text for label in section.iter("tspan")}
