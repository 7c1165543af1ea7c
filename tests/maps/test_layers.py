from datetime import date, timedelta

import numpy as np
import pytest
import shapely

from backanalysis.errors import InputError
from backanalysis.susceptibility import fields, insar
from backanalysis.susceptibility.factors import categorise
from backanalysis.susceptibility.layers import build_layer, erosivity
from tests.maps import sites
from tests.maps.sites import NORTH, WEST

GRID = sites.grid(40, 40)
X, Y = sites.coordinates(GRID)


def layer(folder, keys):
    study = sites.study(folder, f'layers = [{{ name = "it", {keys} }}]')
    return build_layer(study.settings.layers[0], study, GRID)


def meridian(east, length):
    return shapely.LineString([(WEST + east, NORTH + 10), (WEST + east, NORTH + 10 - length)])


def halves():
    return [shapely.box(WEST + east, NORTH - 400, WEST + east + 200, NORTH) for east in (0, 200)]


def test_distance_by_length_class_counts_features_off_the_grid(tmp_path):
    sites.write_vector(tmp_path / "faults.gpkg", [meridian(-100, 3000), meridian(200, 500)])
    _, long = layer(tmp_path, 'kind = "distance", file = "faults.gpkg", min_length_m = 1000')
    _, short = layer(tmp_path, 'kind = "distance", file = "faults.gpkg", max_length_m = 1000')
    assert long == pytest.approx(X - WEST + 100, abs=0.1)
    assert short == pytest.approx(np.abs(X - WEST - 200), abs=0.6)


def test_distance_through_the_lattice_of_a_large_grid(monkeypatch):
    monkeypatch.setattr(fields, "LATTICE_POINTS", 100)
    distance = fields.distance_m(np.array([meridian(133, 3000)]), GRID)
    assert distance == pytest.approx(np.abs(X - WEST - 133), abs=1.3)


def test_contacts_lie_between_unlike_rocks_only(tmp_path):
    sites.write_vector(tmp_path / "geology.gpkg", halves(), rock=["shale", "granite"], age=["old", "old"])
    _, distance = layer(tmp_path, 'kind = "distance", file = "geology.gpkg", contacts = "rock"')
    assert distance == pytest.approx(np.abs(X - WEST - 200), abs=0.6)
    with pytest.raises(InputError, match="no two polygons that differ in 'age'"):
        layer(tmp_path, 'kind = "distance", file = "geology.gpkg", contacts = "age"')


def test_the_heaviest_belt_holds(tmp_path):
    sites.write_vector(tmp_path / "faults.gpkg", [meridian(0, 3000), meridian(60, 500)])
    belts = "{ min_length_m = 1000, width_m = 50, weights = [20, 3] }, { width_m = 20, weights = [5] }"
    factor, codes = layer(tmp_path, f'kind = "buffers", file = "faults.gpkg", belts = [{belts}]')
    assert np.take(factor.weights, codes[5, :12]).tolist() == [20] * 5 + [5] * 3 + [3] * 2 + [0] * 2


def test_categories_come_from_polygons_in_another_system(tmp_path):
    shapes = sites.gpd.GeoSeries(halves(), crs=sites.UTM).to_crs(4326)
    sites.write_vector(tmp_path / "geology.shp", shapes, 4326, rock=["shale", "granite"])
    factor, codes = layer(tmp_path, 'kind = "categorical", file = "geology.shp", column = "ROCK"')
    assert [factor.describe(code) for code in codes[9, 19:21]] == ["shale", "granite"]
    with pytest.raises(InputError, match="no weight for shale"):
        layer(
            tmp_path, 'kind = "categorical", file = "geology.shp", column = "rock", weights = { granite = 1 }'
        )


def test_spellings_of_one_class_are_one_class():
    names, codes = categorise(np.array(["Shale", "shale", "granite", "shale", "ｓhale.", "", "10", "2"]), "")
    assert names == ("2", "10", "granite", "shale")
    assert codes == pytest.approx([3, 3, 2, 3, 3, np.nan, 1, 0], nan_ok=True)


def test_a_coarser_raster_is_interpolated_and_its_classes_are_not(tmp_path):
    coarse = sites.grid(10, 10, 40)
    sites.write_raster(tmp_path / "east.tif", sites.coordinates(coarse)[0] - WEST, coarse)
    _, values = layer(tmp_path, 'kind = "numeric", file = "east.tif"')
    assert values[:, 2:-2] == pytest.approx((X - WEST)[:, 2:-2], abs=0.01)
    assert len(layer(tmp_path, 'kind = "categorical", file = "east.tif"')[0].categories) == 10


def test_ndvi_from_unsigned_bands(tmp_path):
    for name, value in (("red", 3000), ("nir", 1000)):
        sites.write_raster(tmp_path / f"{name}.tif", np.full(GRID.shape, value, np.uint16), GRID)
    assert (layer(tmp_path, 'kind = "ndvi", red = "red.tif", near_infrared = "nir.tif"')[1] == -0.5).all()


def test_sadovsky_velocity(tmp_path):
    sites.write_csv(tmp_path / "blasts.csv", x=[X[0, 0]], y=[Y[0, 0]])
    _, velocity = layer(
        tmp_path, 'kind = "blast", file = "blasts.csv", charge_kg = 1000, k = 150, alpha = 1.5'
    )
    assert velocity[0, 10] == pytest.approx(4.7434, abs=1e-3)  # 150 (10 / 100)^1.5
    assert np.isfinite(velocity).all()


def test_erosivity_on_both_branches():
    assert erosivity(np.array([500.0, 1000.0])) == pytest.approx([1069.8, 3473.8], abs=0.2)


def test_seasonal_rain_makes_up_a_missing_day(tmp_path):
    days = [date(2021, 1, 1) + timedelta(day) for day in range(730) if day != 160]
    rain = [10 if day.month == 6 else 1 for day in days]
    sites.write_csv(tmp_path / "rain.csv", x=[WEST] * 729, y=[NORTH] * 729, date=days, rain_mm=rain)
    assert layer(tmp_path, 'kind = "rainfall", file = "rain.csv", months = [6, 7]')[1] == pytest.approx(331)
    annual = 300 + 335
    assert layer(tmp_path, 'kind = "erosivity", file = "rain.csv"')[1] == pytest.approx(0.0483 * annual**1.61)


def test_idw_weighs_by_inverse_squared_distance():
    field = fields.idw(np.array([[0.0, 0], [3, 0]]), np.array([10.0, 20]), reach_m=5)
    assert field(np.array([[1.0, 0], [3, 0], [9, 9]])) == pytest.approx([12, 20, np.nan], nan_ok=True)


def test_kriging_does_as_well_as_the_textbook_system_that_knows_the_variogram():
    rng = np.random.default_rng(4)
    points = rng.uniform(0, 1000, (220, 2))
    covariance = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 300)
    values = 50 + np.linalg.cholesky(covariance) @ rng.normal(size=220)
    system = np.pad(1 - covariance[:120, :120], (0, 1), constant_values=1)
    system[-1, -1] = 0
    weights = np.linalg.solve(system, np.vstack([1 - covariance[:120, 120:], np.ones(100)]))
    kriged = fields.kriging(points[:120], values[:120])(points[120:])
    assert np.std(kriged - values[:120] @ weights[:-1]) < 0.1 * values.std()


def test_two_tracks_give_the_planted_east_and_up_motion(tmp_path):
    # East and up parts of the look vector at 39 degrees of incidence, heading 348 and 192.
    sites.write_raster(tmp_path / "asc.tif", np.full(GRID.shape, -0.6156 * 4 + 0.7771 * -9), GRID)
    away = np.full(GRID.size, -(0.6156 * 4 + 0.7771 * -9))
    sites.write_csv(tmp_path / "desc.csv", x=X.ravel(), y=Y.ravel(), velocity=away)
    ascending = '{ file = "asc.tif", incidence_deg = 39, heading_deg = -12 }'
    descending = '{ file = "desc.csv", incidence_deg = 39, heading_deg = 192, positive = "away" }'
    study = sites.study(tmp_path, f"insar.tracks = [{ascending}, {descending}]")
    found = insar.velocities(study.settings.insar, study, GRID)
    assert found["velocity_east"] == pytest.approx(4, abs=0.01)
    assert found["velocity_up"] == pytest.approx(-9, abs=0.01)

    study = sites.study(tmp_path, f"insar.tracks = [{ascending}, {ascending}]")
    with pytest.raises(InputError, match="both an ascending and a descending"):
        insar.velocities(study.settings.insar, study, GRID)


def test_deformation_areas_pass_the_threshold_and_the_least_area(tmp_path):
    speed = np.zeros(GRID.shape)
    speed[2:5, 2:5], speed[10, 10], speed[20:25, 20:25], speed[30:32, 30:32] = 12, 50, 9, 10
    how = sites.study(tmp_path, 'insar = { tracks = ["a.tif"], min_area_m2 = 400 }').settings.insar
    assert np.bincount(insar.deformation_areas(speed, how, GRID).ravel() + 1)[1:].tolist() == [9, 4]
