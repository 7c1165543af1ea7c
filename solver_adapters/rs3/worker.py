"""Drives Rocscience's RS3Scripting client through one run: `request.json` in, `reply.json` out.

It is a process of its own because no request of that client has a deadline, and because importing the
client alters `sys.path` and logging. Values arrive in kPa and metres, and the reply is in metres.
"""

import json
import logging
import math
import sys
import traceback
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from types import ModuleType
from typing import Any

Facts = dict[str, Any]

FOOT_M = 0.3048
PSF_KPA = 4.4482216152605e-3 / FOOT_M**2
# (kPa per unit of stress, metres per unit of length). Which ton the other two systems mean is unconfirmed.
UNITS = {
    "METRIC_KPA": (1.0, 1.0),
    "METRIC_MPA": (1000.0, 1.0),
    "IMPERIAL_PSF": (PSF_KPA, FOOT_M),
    "IMPERIAL_KSF": (1000 * PSF_KPA, FOOT_M),
}
STRENGTHS = {
    "MOHR_COULOMB": {"Cohesion", "FrictionAngle"},
    "BARTON_BANDIS": {"JCS", "JRC", "ResidualFrictionAngle"},
}
# RS3 may store single precision.
READ_BACK_TOLERANCE = 1e-6


class Refused(Exception):
    """The model cannot be run as asked."""


class Unreadable(Exception):
    """RS3 computed, but its results cannot be trusted."""


def connect(port: int) -> Any:
    if sys.platform != "win32":  # The client imports winreg, but uses it only to launch RS3.
        sys.modules["winreg"] = ModuleType("winreg")
    from rs3.RS3Modeler import RS3Modeler

    if sys.platform != "win32":
        del sys.modules["winreg"]
    return RS3Modeler(port=port)


def run(request: Facts) -> Facts:
    # Each run opens the baseline anew: a Model caches its SRF values for life.
    model = connect(request["port"]).openFile(request["model"])
    try:
        model.saveAs(str(Path("trial.rs3v3").absolute()))
        system = model.ProjectSettings.Units.getUnitSystem().name
        if system not in UNITS:
            raise Refused(f"the model's units are {system}; save it in one of {', '.join(UNITS)}")
        joints = {name: set_joint(model, name, wanted, system) for name, wanted in request["joints"].items()}
        staged = [name for name, joint in joints.items() if joint["stage_factors"]]
        if staged and not request["allow_stage_factors"]:
            raise Refused(
                f"joint property {staged[0]!r} has stage factors, so RS3 would not use the strength that is "
                "reported; turn them off, or set solver.allow_stage_factors = true if they leave it as it is"
            )
        set_reduction(model, request["ssr"], request["srf_step"])
        reply = {"units": system, "joints": joints, "limits": limits(model.ProjectSettings, request["ssr"])}
        if request["compute"]:
            reply |= compute(model, request, UNITS[system][1])
        return reply
    finally:
        with suppress(Exception):  # It must not hide the first error, or spoil a finished run.
            model.close(False)


def limits(settings: Any, ssr: bool) -> str:
    """What RS3 means by non-convergence. Strength reduction may have limits of its own."""
    analysis, reduction = settings.StressAnalysis, settings.ShearStrengthReduction
    words = "{} iterations to a tolerance of {:g}".format
    text = words(analysis.getIterations(), analysis.getTolerance())
    if ssr and reduction.getSRFUserdefined():
        own = words(reduction.getMaximumNumberOfIterations(), reduction.getStressAnalysisTolerance())
        text += f" ({own} in strength reduction)"
    return text


def set_joint(model: Any, name: str, wanted: Facts, system: str) -> Facts:
    from rs3.properties.PropertyEnums import JointConstitutiveModelTypes

    in_use = [joint.getJointName() for joint in model.getAllJointPropertiesInUse()]
    if name not in in_use:
        raise Refused(
            f"the model uses no joint property called {name!r}, "
            f"only {', '.join(map(repr, in_use)) or 'none'}; match each set to one in [solver.joints]"
        )
    joint = model.getJointPropertyByName(name)  # By position: the client misnames this parameter.
    values = dict(wanted)
    criterion = JointConstitutiveModelTypes[values.pop("criterion")]
    # A criterion that the model does not use holds whatever values it was last left with.
    if joint.getConstitutiveModel() != criterion and (unset := STRENGTHS[criterion.name] - set(values)):
        raise Refused(
            f"joint property {name!r} is not {criterion.name} in the model, so its set must give the whole "
            f"strength; it lacks {' and '.join(sorted(unset))}"
        )
    joint.setConstitutiveModel(criterion)
    law = joint.BartonBandis if criterion.name == "BARTON_BANDIS" else joint.MohrCoulomb
    values = in_units(system, values)
    if ratio := values.pop("ratio", None):
        values["ShearStiffness"] = ratio * (values.get("NormalStiffness") or law.getNormalStiffness())
    values["DefineResidualStrength"] = False
    law.setProperties(**values)
    held = {"criterion": joint.getConstitutiveModel().name, **law.getProperties()}
    confirm(f"joint property {name!r}", {"criterion": criterion.name, **values}, held)
    return {"set": values, "held": held, "stage_factors": joint.getApplyStageFactors()}


def in_units(system: str, values: Facts) -> Facts:
    stress, length = UNITS[system]
    units = {"Cohesion": stress, "JCS": stress, "NormalStiffness": stress / length}
    return {key: value / units.get(key, 1) for key, value in values.items()}


def confirm(what: str, wanted: Facts, held: Facts) -> None:
    """The client sends values one at a time and checks none."""
    for key, value in wanted.items():
        close = isinstance(value, float) and math.isclose(held[key], value, rel_tol=READ_BACK_TOLERANCE)
        if held[key] != value and not close:
            raise Refused(f"{what}: {key} was set to {value}, but reads back as {held[key]}")


def set_reduction(model: Any, ssr: bool, step: float) -> None:
    """Switch strength reduction off, or on for every joint and no material."""
    settings: Facts = {"SRFIsOn": ssr}
    if ssr:
        settings |= {"InitialEstimateOfSRF": 1.0, "SRFAuto": True, "SRFTolerance": step}
        for joint in model.getAllJointPropertiesInUse():
            joint.setApplySSR(True)
            confirm(joint.getJointName(), {"ApplySSR": True}, {"ApplySSR": joint.getApplySSR()})
        for material in model.getAllMaterialPropertiesInUse():
            law = reducible_law(material)
            law.setApplySSRShearStrengthReduction(False)
            held = law.getApplySSRShearStrengthReduction()
            confirm(material.getMaterialName(), {"ApplySSR": False}, {"ApplySSR": held})
    reduction = model.ProjectSettings.ShearStrengthReduction
    reduction.setProperties(**settings)
    confirm("strength reduction", settings, {key: getattr(reduction, f"get{key}")() for key in settings})


def reducible_law(material: Any) -> Any:
    """A material's SSR flag sits on the object named after its constitutive model."""
    kind = material.ConstitutiveModel.getConstitutiveModel().name
    attribute = kind.replace("SNOWDEN_MODIFIED", "SNOWDEN").title().replace("_", "")
    law = getattr(material.ConstitutiveModel, attribute, None)
    if not hasattr(law, "setApplySSRShearStrengthReduction"):
        raise Refused(
            f"material {material.getMaterialName()!r} is {kind}, which a script cannot leave out of strength "
            "reduction; set solver.ssr = false, and the SRF is bracketed with plain runs"
        )
    return law


def compute(model: Any, request: Facts, metres: float) -> Facts:
    from rs3.ModelEnums import ComputeStart

    stage_count = len(model.ProjectSettings.Stages.getDefinedStageNames())
    busy = Path(request["busy_file"])
    busy.write_text(request["instance"], encoding="utf-8")
    try:
        ok, message = model.Compute.compute(computeStart=ComputeStart.FROM_BEGINNING)
    except Exception:  # RS3 has answered. After an interrupt or a kill it may still be computing.
        busy.unlink()
        raise
    busy.unlink()
    if not ok:
        raise Refused(f"RS3 could not compute: {message}")
    try:
        return read_results(model, request, stage_count, metres)
    except Exception as error:
        raise Unreadable(describe(error, request)) from error


def read_results(model: Any, request: Facts, stage_count: int, metres: float) -> Facts:
    # compute() succeeds even if a stage failed or nothing can be read.
    available, message, status = model.Compute.readConvergenceStatus()
    if not available:
        raise Unreadable(f"RS3's convergence status cannot be read: {message}")
    if status.IsRecovery:
        raise Unreadable("RS3's results come from a recovery file, not from a finished run")
    stages = [converged for _, converged in sorted(status.StagesConvergence)]
    if all(stages) and len(stages) < max(stage_count, 1):
        raise Unreadable(f"RS3 reports on {len(stages)} of {stage_count} stages")
    factors = model.Results.querySRFValues() if request["ssr"] else []
    moved = largest_displacement(model, len(stages), request["region"]) * metres if all(stages) else None
    return {
        "stages": stages,
        "factors": [(factor.SRF, factor.Converged) for factor in factors],
        "max_displacement_m": moved,
    }


def largest_displacement(model: Any, stage: int, region: Facts | None) -> float:
    from rs3.Geometry import Point, Sphere
    from rs3.results.ResultEnums import SolidsDataType

    axes = [SolidsDataType[f"DISPLACEMENT_{axis}"] for axis in "XYZ"]
    (solid,) = model.Results.getMeshResults(
        srfResultIndex=0, stageNumber=[stage], requiredDataTypes=set(axes)
    )
    sphere = Sphere(Point(*region["centre"]), region["radius"]) if region else None
    vectors = [[node.getResult(axis) for axis in axes] for node in solid.getMeshNodeResults(region=sphere)]
    if not vectors:
        raise Unreadable("RS3 returned no nodes" + (" inside solver.region" if region else ""))
    for axis, values in zip(axes, zip(*vectors, strict=True), strict=True):
        if not any(values) or not all(map(math.isfinite, values)):  # A missing component reads as 0.0.
            raise Unreadable(f"{axis.name} is missing from RS3's results, or not finite")
    return max(math.hypot(*vector) for vector in vectors)


def describe(error: Exception, request: Facts) -> str:
    import grpc

    if isinstance(error, grpc.RpcError):
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            port = request["port"]
            return f"RS3 does not answer on port {port}; start it with: RS3 -startScriptingServer {port}"
        return f"RS3 answered {error.code().name}: {error.details()}"
    text = " ".join(str(error).split())
    if "version is not compatible" in text:
        text += " RS3 4.044 needs RS3Scripting 4.44, 4.043 needs 4.43, and so on."
    return text


def main() -> None:
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    # RS3 sends warnings along with its replies, and the client only logs them.
    logged = BufferingHandler(capacity=sys.maxsize)
    logging.getLogger("Rocscience.RS3").addHandler(logged)
    try:
        reply = run(request)
        warnings = (record.getMessage() for record in logged.buffer if record.levelno == logging.WARNING)
        reply["warnings"] = [f"RS3 warns: {text}" for text in dict.fromkeys(warnings)]
    except Exception as error:  # The client raises bare Exceptions too.
        traceback.print_exc()
        reason = "bad_output" if isinstance(error, Unreadable) else "crash"
        reply = {"error": describe(error, request), "reason": reason}
    Path("reply.json").write_text(json.dumps(reply, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
