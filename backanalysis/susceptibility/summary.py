"""An analysis in figures and plain words, for metrics.json, the terminal and the report."""

from typing import Any

import numpy as np

from backanalysis.susceptibility import scores, zones
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.factors import TERRAIN
from backanalysis.susceptibility.ratios import Classing
from backanalysis.susceptibility.shapley import harmful_ranges


def verdict(analysis: Analysis) -> str:
    held_out = analysis.spatial.chosen
    measured = "a spatial AUC of {:.2f} (95% interval {:.2f} to {:.2f})".format(
        held_out.auc, *held_out.interval
    )
    if analysis.established:
        return (
            f"On ground that it has not seen, the model ranks landslides above stable places with {measured}."
        )
    return (
        f"Not established: with {measured}, the model is not shown to beat chance on ground that it has not "
        "seen. Do not plan from this map; add landslides or better factors, and check the searched area."
    )


def lines(analysis: Analysis) -> list[str]:
    said = [
        verdict(analysis),
        f"A random split, which mixes neighbours, gives {analysis.random.chosen.auc:.2f}.",
    ]
    if groups := analysis.groups:
        said.append(
            "Spatial AUC: " + ", ".join(f"{name} {held.auc:.2f}" for name, held in groups.items()) + "."
        )
    if (later := analysis.zones.later) is not None:
        said.append(
            f"On {later.sum():.0f} later landslides the AUC is {analysis.zones.curve_area(later):.2f}."
        )
    if activity := active_areas(analysis):
        said.append(activity)
    said.append(f"On {analysis.extrapolated_share:.1%} of the map the model extrapolates.")
    # By held-out loss: SHAP also credits a factor with which the model has only memorised its landslides.
    losses = {name: row["permutation_auc_loss"] for name, row in factors(analysis).items()}
    helpful = [name for name in sorted(losses, key=lambda name: -losses[name]) if losses[name] > 0]
    return [*said, f"Strongest factors on unseen ground: {', '.join(helpful[:3]) or 'none'}."]


def active_areas(analysis: Analysis) -> str:
    if (active := analysis.active) is None:
        return ""
    new = active.sum() - len(np.unique(analysis.site.landslides))
    return (
        f"{active.sum()} of {len(active)} deformation areas are classed as active landslides, "
        f"{new} of them not in the inventory."
    )


def metrics(analysis: Analysis) -> dict[str, Any]:
    spatial, samples, table = analysis.spatial.chosen, analysis.site.samples, analysis.zones
    found: dict[str, Any] = {
        "auc_spatial": spatial.auc,
        "auc_spatial_interval": spatial.interval,
        "auc_random": analysis.random.chosen.auc,
        **scores.rates(spatial.confusion),
        "confusion": spatial.confusion.tolist(),
        "success_rate_area": table.curve_area(table.landslides),
        "extrapolated_share": analysis.extrapolated_share,
        "samples": {
            "landslides": samples.landslides,
            "positive": int((samples.label & samples.scored).sum()),
            "negative": int((~samples.label & samples.scored).sum()),
        },
        "folds": {"used": len(spatial.splits), "block_m": analysis.block_m, "buffer_m": analysis.buffer_m},
        "models": models(analysis),
        "factors": factors(analysis),
        "classes": classes(analysis),
    }
    if table.later is not None:
        found["later_inventory"] = {
            "landslides": int(table.later.sum()),
            "auc": table.curve_area(table.later),
        }
    if groups := analysis.groups:
        found["groups"] = {
            name: {"auc": held.auc, "interval": held.interval} for name, held in groups.items()
        }
        gain, *interval = groups["both"].gain_over(groups[TERRAIN])
        found["gain_from_mechanics"] = {"auc": gain, "interval": interval}
    return found


def models(analysis: Analysis) -> dict[str, dict[str, Any]]:
    names = [factor.name for factor in analysis.site.samples.factors]
    return {
        title: {
            "weight": analysis.fitted.weights.get(title, 0.0),
            "auc_spatial": analysis.spatial.members[title].auc,
            "auc_random": analysis.random.members[title].auc,
            **scores.rates(analysis.spatial.members[title].confusion),
            "settings": member.settings,
            "factors": [names[index] for index in member.prepared.transform.factors],
        }
        for title, member in analysis.fitted.members.items()
    }


def factors(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """Those that the map uses, the strongest first."""
    explanation, found = analysis.explanation, {}
    for index in explanation.ranking:
        shap, losses = explanation.shap[:, index], analysis.spatial.importance[:, index]
        found[analysis.site.samples.factors[index].name] = {
            "mean_absolute_shap": float(np.abs(shap).mean()),
            "positive_share": float((shap > 0).mean()),
            "permutation_auc_loss": float(losses.mean()),
            "permutation_spread": float(losses.std()),
            "raises_score": _where_it_raises(analysis, index),
        }
    return found


def classes(analysis: Analysis) -> list[dict[str, Any]]:
    """Over the searched ground. A table of points has no area, and its rows are counted instead."""
    table, site = analysis.zones, analysis.site
    has_area = site.units is None or bool(site.units.area_m2.all())
    area, landslides, edges = (
        table.by_class(table.area),
        table.by_class(table.landslides),
        [0, *table.breaks, 1],
    )
    # The map was fitted to its own landslides, so their count flatters it. These scores are a fair test.
    unseen = table.by_class(zones.histogram(analysis.held_out_landslides))
    rows = []
    for index, name in enumerate(zones.NAMES):
        km2, count = float(area[index]) / 1e6, int(landslides[index])
        rows.append({
            "class": name,
            "from": float(edges[index]),
            "to": float(edges[index + 1]),
            "area_km2": km2 if has_area else None,
            "share_of_ground": float(area[index] / area.sum()),
            "landslides": count,
            "share_of_landslides": float(count / landslides.sum()),
            "share_of_held_out": float(unseen[index] / unseen.sum()),
            "landslides_per_km2": count / km2 if has_area and km2 else None,
            "later_landslides": None if table.later is None else int(table.by_class(table.later)[index]),
        })  # fmt: skip
    return rows


def _where_it_raises(analysis: Analysis, index: int) -> str:
    factor = analysis.site.samples.factors[index]
    values, shap = analysis.explanation.values[:, index], analysis.explanation.shap[:, index]
    if factor.categories or factor.circular:
        classing = Classing.of(factor, values)
        return ", ".join(classing.names[at] for at in np.flatnonzero(classing.counts(values, shap) > 0))

    def worded(low: float, high: float) -> str:
        if np.isinf(low):
            return "throughout" if np.isinf(high) else f"below {high:g}"
        return f"above {low:g}" if np.isinf(high) else f"{low:g} to {high:g}"

    return ", ".join(worded(*span) for span in harmful_ranges(values, shap))
