"""The default map's spatial AUC against untuned baselines on the same folds, and shuffled labels.

Run as `python -m benchmarks.map_accuracy [sites] [shuffled] [--repeats N] [--data DIR]`.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backanalysis.files.rasters import read_dem
from backanalysis.susceptibility import insar, site
from backanalysis.susceptibility.folds import Split, spatial_splits
from backanalysis.susceptibility.preparation import prepare
from backanalysis.susceptibility.recipe import fit
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.stacking import build_stack
from backanalysis.susceptibility.study import Preparation, Settings, Study, load_study
from backanalysis.susceptibility.survey import read_survey
from backanalysis.susceptibility.validation import Scored
from cases import synthetic_site

ROOT = Path(__file__).resolve().parents[1]
BASELINES = {
    "forest": RandomForestClassifier(random_state=1),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
}
USUAL_TERRAIN = (
    "elevation", "slope", "aspect", "plan_curvature", "profile_curvature", "catchment_area", "twi",
    "position_near",
)  # fmt: skip


def samples_of(study: Study) -> Samples:
    settings = study.settings
    if settings.table:
        return site.table_site(study, settings.table).samples
    dem = read_dem(study.path(settings.dem.file))
    velocities = insar.velocities(settings.insar, study, dem.grid) if settings.insar else {}
    with TemporaryDirectory() as scratch:
        stack = build_stack(study, dem, velocities, Path(scratch))
        survey = read_survey(study, settings.inventory, dem)
        return site.grid_site(study, dem, stack, survey, insar.speed(velocities)).samples


def labelled_sites(data: Path) -> dict[str, dict]:
    def table(name: str) -> dict:
        roles = json.loads((data / name / "site.json").read_text(encoding="utf-8"))
        points = roles["points"] | {"file": str(data / name / roles["points"]["file"])}
        factors = roles["table_factors"] + roles.get("table_extra", [])
        return {"table": points | {"factors": factors, "categorical": roles.get("table_categorical", [])}}

    ecuador = data / "ecuador_rbsf"
    return {
        "Ecuador: DEM, landslides and outline": {
            "dem": {"file": str(ecuador / "dem.tif")},
            "inventory": {"file": str(ecuador / "landslides.gpkg")},
            "area": {"file": str(ecuador / "study_mask.gpkg")},
        },
        "Ecuador: DEM and published samples": {
            "dem": {"file": str(ecuador / "dem.tif")},
            "inventory": {"file": str(ecuador / "lsl.csv"), "label": "lslpts"},
        },
        "Ecuador: five published factors": table("ecuador_rbsf"),
        "Hong Kong": table("hong_kong_samples"),
        "Nagaland": table("nagaland_slope_units"),
    }


def recipe_scores(samples: Samples, splits: list[Split], settings: Settings) -> Scored:
    scores = [fit(samples[split.train], settings)(samples.values[split.test]) for split in splits]
    return Scored(samples, splits, scores, settings.validation.blocks)


def baseline_scores(name: str, samples: Samples, splits: list[Split], study: Study) -> Scored:
    """Aspect enters as eastness and northness, and each class as a column of its own."""
    used = [at for at, f in enumerate(samples.factors) if study.settings.table or f.name in USUAL_TERRAIN]
    scores = []
    for split in splits:
        prepared = prepare(samples[split.train], Preparation(), 1, used)
        model = clone(BASELINES[name]).fit(prepared.matrix, prepared.label)
        scores.append(model.predict_proba(prepared.transform(samples.values[split.test]))[:, 1])
    return Scored(samples, splits, scores, study.settings.validation.blocks)


def compare_sites(data: Path, repeats: int) -> None:
    print("| Site | Forest | Logistic | Default | Gain over the better (95% interval) |\n" + "|---" * 5 + "|")
    for title, given in labelled_sites(data).items():
        study = load_study(None, given | {"validation": {"repeats": repeats}})
        samples = samples_of(study)
        splits = spatial_splits(samples, study.settings.validation, study.settings.seed)
        baselines = [baseline_scores(name, samples, splits, study) for name in BASELINES]
        default = recipe_scores(samples, splits, study.settings)
        gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(*default.gain_over(max(baselines, key=lambda b: b.auc)))
        aucs = " | ".join(f"{scored.auc:.3f}" for scored in (*baselines, default))
        print(f"| {title} | {aucs} | {gain} |", flush=True)


def shuffled(samples: Samples, rng: np.random.Generator) -> Samples:
    """Whole landslides swap labels with single stable places, so their cells stay alike, as in real data."""
    groups, first, of_rows = np.unique(samples.group, return_index=True, return_inverse=True)
    label, scored = samples.label[first], np.isin(groups, samples.group[samples.scored])
    label[scored] = rng.permutation(label[scored])
    return replace(samples, label=label[of_rows])


def shuffle_recipes(folder: Path) -> None:
    synthetic_site.build(folder)
    given = {"dem": {"file": "dem.tif"}, "inventory": {"file": "landslides.gpkg"}}
    studies = {"default": load_study(None, given)}
    for path in sorted(ROOT.glob("cases/susceptibility_*/study.toml")):
        studies[path.parent.name] = load_study(path, {})
    print("| Recipe | Spatial AUC with shuffled labels (95% interval) |\n|---|---|")
    for title, study in studies.items():
        samples = shuffled(samples_of(replace(study, folder=folder)), np.random.default_rng(1))
        splits = spatial_splits(samples, study.settings.validation, study.settings.seed)
        scored = recipe_scores(samples, splits, study.settings)
        print("| {} | {:.2f} ({:.2f} to {:.2f}) |".format(title, scored.auc, *scored.interval), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sites", "shuffled"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    asked = parser.parse_args()
    if "sites" in asked.parts:
        compare_sites(asked.data, asked.repeats)
    if "shuffled" in asked.parts:
        with TemporaryDirectory() as folder:
            shuffle_recipes(Path(folder))


if __name__ == "__main__":
    main()
