"""What a map may and may not remove from its folder."""

from pathlib import Path

import pytest

from backanalysis.errors import InputError
from backanalysis.susceptibility.folder import MapFolder


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("first")


def run(folder, *names, screened=True, finished=True):
    room = MapFolder(folder, screened)
    room.claim(set())
    room.clear()
    put(folder, *names)
    if finished:
        room.finish({})


def held(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - {"metrics.json"}


def test_a_file_that_the_user_saves_while_a_map_runs_outlives_the_next_map(tmp_path):
    run(tmp_path, "state.tif", "state.qml", "notes.xlsx")
    run(tmp_path)
    assert held(tmp_path) == {"notes.xlsx"}


def test_nothing_of_an_interrupted_map_stays_beside_the_next(tmp_path):
    run(tmp_path, "state.tif", "scenarios/wet/sectors.csv", finished=False)
    run(tmp_path, "classes.tif", screened=False)
    assert held(tmp_path) == {"classes.tif"}


def test_an_interrupted_map_does_not_make_the_users_files_its_own(tmp_path):
    put(tmp_path, "joints.csv")
    run(tmp_path, screened=False, finished=False)
    with pytest.raises(InputError, match="joints.csv: would be replaced"):
        run(tmp_path)


def test_a_gis_does_not_keep_the_pyramids_of_an_earlier_map(tmp_path):
    run(tmp_path, "state.tif")
    put(tmp_path, "state.tif.ovr", "state.tif.aux.xml")
    run(tmp_path, "state.tif")
    assert held(tmp_path) == {"state.tif"}


def test_a_map_that_is_open_in_a_gis_is_refused_at_once_and_left_whole(tmp_path, monkeypatch):
    def as_on_windows(path, _):
        if path.name == "state.tif":
            raise PermissionError

    run(tmp_path, "classes.tif", "state.tif")
    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match="state.tif: cannot be replaced; if it is open in QGIS"):
        MapFolder(tmp_path, True).claim(set())
    assert held(tmp_path) == {"classes.tif", "state.tif"}


def test_an_edited_block_case_is_not_lost(tmp_path):
    run(tmp_path, "blocks/block-01/case.toml")
    run(tmp_path, "blocks/block-01/case.toml")
    (tmp_path / "blocks/block-01/case.toml").write_text("with cables")
    with pytest.raises(InputError, match="case.toml: has been edited"):
        run(tmp_path)
