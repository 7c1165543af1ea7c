import pickle
import re
import subprocess
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backanalysis.case import Parameter, load_case, parse_case
from backanalysis.case.published import read_published
from backanalysis.errors import InputError

OUTSIDE = '[solver]\nname = "command"\ncommand = ["x"]\n[sets.basal]\nfriction_deg = [5, 15]\n'


def parse(text, solver=None):
    return parse_case(text, "wall.toml", Path(), solver)


def test_ranges_are_keyed_by_set_or_by_path_and_survive_pickling(example_text):
    case = pickle.loads(pickle.dumps(parse(example_text("wedge") + "[water]\nru = [0, 0.3]")))
    assert list(case.ranged) == [
        "basal.friction_deg",
        "basal.cohesion_kpa",
        "basal.normal_stiffness_mpa_m",
        "basal.stiffness_ratio",
        "water.ru",
    ]
    assert case.parameters["steep.friction_deg"] == Parameter(20, 20)
    assert case.midpoint()["water.ru"] == 0.15
    assert case.physics == {"water"}


def test_conditions_are_in_kilopascals(example_text):
    case = parse(example_text("wedge"))
    conditions = case.model(coarse=True).conditions(case.values({"basal.normal_stiffness_mpa_m": 300}))
    assert conditions.rocks[0].young_modulus_kpa == 5e6
    assert [joint.normal_stiffness_kpa_m for joint in conditions.joints] == [3e5, 5e5]
    assert [joint.shear_stiffness_kpa_m for joint in conditions.joints] == pytest.approx([3e4, 5e4])


@pytest.mark.parametrize(
    ("strength", "doubt"),
    [
        ("friction_deg = [0.4, 0.7]\ncohesion_kpa = 20", "a tangent or in radians"),
        ("friction_deg = 35\ncohesion_kpa = [0, 50000]", "in Pa"),
        ("friction_deg = 35\ncohesion_kpa = 0.02", "in MPa"),
    ],
)
def test_a_doubtful_unit_is_warned_of_by_the_model_itself(section, strength, doubt):
    (warning,) = section(strength=strength).model(coarse=True).warnings
    assert doubt in warning


def test_a_wedge_typed_with_strikes_is_refused_with_its_plunge(example_text):
    text = example_text("wedge").replace("45/105", "45/015").replace("70/235", "70/145")
    # The example's line plunges at 31 towards 158, so this one runs towards 068.
    with pytest.raises(InputError, match="plunges at 31 degrees, 117 from the face's direction.*strike"):
        parse(text).model()


def test_an_outside_solver_needs_only_the_parameters_that_it_uses():
    case = parse(OUTSIDE + "[parameters]\ndilation_deg = [0, 4]")
    assert case.midpoint() == {"basal.friction_deg": 10, "parameters.dilation_deg": 2}
    assert not case.has_geometry
    with pytest.raises(InputError, match="(?s)slope: missing.*sets.basal.cohesion_kpa: missing"):
        parse(OUTSIDE, solver="fe")


def test_another_solver_is_not_handed_the_options_of_the_first(example_text):
    text = example_text("wedge").replace('name = "fe"', 'name = "sfepy"\nmesh_size_m = 9\npython = "p"')
    assert parse(text, "fe").solver.options == {"mesh_size_m": 9}
    assert parse(text, "sfepy").solver.options == {"mesh_size_m": 9, "python": "p"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "friction_deg = [10",
            "fricton_deg = [10",
            "sets.basal.fricton_deg: unknown key; did you mean friction_deg",
        ),
        ("[10, 30]", "[30, 10]", r"sets.basal.friction_deg: the range \[30, 10\] is reversed"),
        ("[10, 30]", "[10, 20, 30]", "sets.basal.friction_deg: must be a number, or a range"),
        ('"45/105"', '"045/70"', "seems to start with a bearing"),
        ('"65/185"', '"C:\\survey"', "Write a Windows path with /"),
        ("unit_weight_kn_m3 = 25", "unit_weight_kn_m3 = 2650", "kg/m3 is 26 kN/m3"),
        pytest.param(
            "[rock]", "".join(f"k{n} = 1\n" for n in range(50)) + "[rock]", "and 20 more", id="many"
        ),
        ("[10, 30]", "[10, 95]", "must be between 0 and 89, not 95"),
        ("[10, 30]", "nan", "must be between 0 and 89, not nan"),
        ("[10, 30]", "true", "must be a number"),
        ("kn_m3 = 25", "kn_m3 = 2500", "rock.unit_weight_kn_m3: must be between"),
        ("poisson_ratio = 0.25", "", "rock.poisson_ratio: missing"),
        ('set = "steep"', 'set = "stepe"', r"joints\[2\].set: there is no table \[sets.stepe\]"),
        ("[sets.steep]", "[sets.water]", "sets.water: a set cannot take the name of a table"),
        ("[sets.steep]", '[sets."a.b"]', "becomes part of a parameter's key"),
        ("[sets.steep]", "[sets.steep]\njrc = 5", "keep one law"),
        ("[sets.steep]", "[sets.steep]\nresidual_friction_deg = 15", "steep.residual_factor: missing"),
        ("[sets.steep]", "[sets.steep]\nresidual_friction_deg = 25", "above the lowest peak"),
        ("[sets.steep]", "[sets.steep]\nbridge_fraction = 0.1", "steep.bridge_cohesion_kpa: missing"),
        ("[solver]", "[watr]\n[solver]", "watr: unknown key; did you mean water"),
        ("[solver]", "[water]\nru = 0.1\nelevation_m = 3\n[solver]", "ru belongs to the model"),
        ("[solver]", "[water]\npressure_kpa.beding = 3\n[solver]", "beding: no joint has this name"),
        ("[solver]", "[water]\nfill_fraction = 1\n[solver]", "needs a joint with tension_crack"),
        ("[solver]", "[water]\n[solver]", "water: give a model, or one of"),
        ("[solver]", "[water]\npressure_kpa = 20\n[solver]", "names each wet joint"),
        ("[solver]", "[water]\nru = 0.1\nunit_weight_kn_m3 = 10\n[solver]", "would ignore unit_weight"),
        ("[solver]", "[points]\nP = [true, 2, 3]\n[solver]", r"points.P\[1\]: .* not True"),
        ("[solver]", "[parameters]\nx = 1\n[solver]", "the fe solver would ignore these"),
    ],
)
def test_a_fault_is_named_with_its_file_and_field(example_text, old, new, message):
    with pytest.raises(InputError, match=f"wall.toml: .*{message}"):
        parse(example_text("wedge").replace(old, new))


MORE_TABLES = """
[water]
model = "uniform"
pressure_kpa = {bedding = 5}
[points]
P = [0, 0, 0]
[domains.cap]
side = "above"
point = [0, 0, 30]
orientation = "5/100"
[forces.bolts]
force_kn = 900
trend_deg = 0
plunge_deg = 10
block = "wedge"
[surcharges.dump]
pressure_kpa = 80
outline = [[0, 0], [9, 0], [0, 9]]
[initial_stress]
horizontal_ratio = 1
"""
ODD_VALUES = [
    "-1",
    "0",
    "1e400",
    "9" * 400,
    '""',
    '"x"',
    "[]",
    "[[1]]",
    "{}",
    "{a = 1}",
    "true",
    "2020-01-01",
]


@settings(max_examples=60)
@given(data=st.data())
def test_any_value_anywhere_loads_or_is_refused_in_words(example_text, data):
    lines = (example_text("wedge") + MORE_TABLES).splitlines()
    number = data.draw(st.sampled_from([n for n, line in enumerate(lines) if " = " in line]))
    for value in ODD_VALUES:
        lines[number] = f"{lines[number].split(' = ')[0]} = {value}"
        try:
            assert parse("\n".join(lines)).parameters
        except InputError as error:
            assert str(error).startswith("wall.toml: ")


@given(data=st.data())
def test_any_value_in_a_verification_case_loads_or_is_refused_in_words(tmp_path_factory, data):
    text = (files("backanalysis.case") / "closed_forms.json").read_text(encoding="utf-8")
    value = data.draw(st.sampled_from(list(re.finditer(r'(?<=": )("[^"]*"|[\d.]+)', text))))
    file = tmp_path_factory.getbasetemp() / "odd.json"
    for odd in ("null", "NaN", "-1", "0", "1e308", "9" * 400, '"x"', "[]", "{}", "true"):
        file.write_text(text[: value.start()] + odd + text[value.end() :], encoding="utf-8")
        with suppress(InputError):
            assert all(published.case("fe").parameters for published in read_published(file))


def test_overrides_may_leave_the_range_but_not_physics(example_text):
    case = parse(example_text("wedge"))
    assert case.values({"basal.friction_deg": 45})["basal.friction_deg"] == 45
    with pytest.raises(InputError, match="between 0 and 89"):
        case.values({"basal.friction_deg": 90})
    with pytest.raises(InputError, match="did you mean basal.friction_deg"):
        case.values({"basal.friction": 9})


def test_a_file_from_notepad_reads_the_same_and_needs_no_heavy_library(example_text, tmp_path):
    text = example_text("wedge")
    (tmp_path / "case.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_case(tmp_path).parameters == parse(text).parameters
    script = "import sys, backanalysis; backanalysis.load_case('case.toml'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert set(loaded.stdout.split()) & {"numpy", "scipy", "pandas", "gmsh", "shapely"} == {"numpy"}
