from xml.etree import ElementTree

import numpy as np
import pytest

from backanalysis.report.charts import Axis, Band, Chart, Labels, Line, Picture, Points, Rule
from backanalysis.report.common_charts import confusion_chart, ranked_bars
from backanalysis.report.depth_buffer import DepthBuffer
from backanalysis.report.page import Bullets, Callout, Code, Facts, Figure, Grid, Page, Section, Tiles
from backanalysis.report.scene import Edges, Scene, Surface

NAMES = ["</script><script>alert(1)</script>", "<b>=1+1</b>", "Störung 断层", r"$\frac{$ &amp;", "_under"]


@pytest.fixture(scope="module")
def page():
    corners = np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9.0]])
    faces = np.array([[0, 1, 2], [0, 1, 3], [1, 2, 3], [0, 2, 3]])
    layers = [Line([0, 1], [1, 2 + index], name) for index, name in enumerate(NAMES)]
    layers += [Points([0.5, np.nan], [2, 3], labels=NAMES[:2]), Band([0, 1], [1, 1], [2, 3])]
    layers += [Rule(y=2, label="level"), Rule(x=0.8, label="stop"), Labels([0.5], [4], NAMES[1:2])]
    scene = Scene([Surface(corners, faces, NAMES[1], values=corners[:, 2])], [Edges(corners[None, 2:])], "mm")
    parts = [
        Tiles([(NAMES[1], 1.23456, NAMES[0])]),
        *(NAMES[0], Callout(NAMES[0]), Bullets(NAMES), Code(NAMES[0]), Facts([(NAMES[0], NAMES[0])])),
        Grid([NAMES[0], "value"], [[name, 1.5] for name in NAMES]),
        Figure("lines", Chart(Axis(NAMES[1]), Axis("y", log=True), layers), NAMES[0]),
        Figure("bars", ranked_bars(NAMES, [1, 2, 3, 4, 5], "x", [0.2] * 5)),
        Figure("matrix", confusion_chart([[9, 1], [0, 4]], ["no", "yes"])),
        Figure("picture", Picture(lambda figure: figure.add_subplot(title=NAMES[3]), (4, 3))),
        Figure("scene", scene, wide=True),
    ]
    return Page(NAMES[0], NAMES[0], sections=[Section(NAMES[0], parts), Section("Empty", [])])


def test_names_stay_text_in_the_page_and_its_charts(page, open_page, tmp_path):
    shown = open_page(page.write(tmp_path / "page.html"))
    assert shown.title() == NAMES[0]
    assert shown.locator("h2").all_text_contents() == [NAMES[0]]
    assert shown.locator("li").all_text_contents() == NAMES
    assert shown.locator("#lines .legendtext").all_text_contents() == NAMES
    assert shown.locator("#bars .ytick text").all_text_contents() == NAMES[::-1]
    assert shown.locator("#scene canvas").count() == 1


def test_every_figure_exports_with_its_names_as_written(page, tmp_path):
    page.save_figures(tmp_path)
    saved = sorted(tmp_path.iterdir())
    assert len(saved) == 10
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in saved[::2])
    texts = {element.text for element in ElementTree.parse(tmp_path / "lines.svg").iter()}
    assert texts >= set(NAMES)


def test_triangles_that_cut_through_each_other_each_show_where_they_are_nearer():
    outline = np.array([[0.5, 0.5], [100.5, 0.5], [0.5, 100.2]])
    rising, level = np.c_[outline, outline[:, 0]], np.c_[outline, [40.5] * 3]
    edge_on = [[5, 5, 0], [50, 50, 0], [50, 50, 999]]
    buffer = DepthBuffer(np.array([rising, level, edge_on]), (102, 102))
    rows, columns = np.nonzero(buffer.seen >= 0)
    assert len(rows) == pytest.approx(100 * 99.7 / 2, rel=0.01)
    np.testing.assert_array_equal(buffer.seen[rows, columns], columns <= 40)
    np.testing.assert_allclose(buffer.nearness[rows, columns], np.maximum(columns, 40.5))
    np.testing.assert_allclose(buffer.interpolated(np.tile(outline[:, 1], (3, 1))), rows)
