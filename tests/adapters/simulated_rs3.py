"""A stand-in for RS3's scripting server, built from the descriptors in the vendor's client.

It proves what the client sends and how we read replies, never what the real program does. Its "slope" is a
formula in the joint property Bedding, so that stale, unset or unconverted values give a wrong answer.
"""

import copy
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import grpc
import rs3
from google.protobuf.message_factory import GetMessageClass

from tests.adapters.slab import NORMAL_KPA, SHEAR_KPA, slab_srf

SERVICES = [
    "Client",
    "RS3Modeler",
    "Model",
    "Joint",
    "JointData",
    "MaterialData",
    "MaterialStrength",
    "ProjectSettingsData",
    "Compute",
    "ResultsQuery",
    "SolidsResultsQuery",
]
# From published conversion tables: (kPa per unit of stress, metres per unit of length).
UNITS = {
    "RFC_METRIC_KPA": (1, 1),
    "RFC_METRIC_MPA": (1000, 1),
    "RFC_IMPERIAL_PSF": (0.04788026, 0.3048),
    "RFC_IMPERIAL_KSF": (47.88026, 0.3048),
}


def baseline(units):
    """A model saved with every setting that would spoil a run if it were left alone."""
    joint = {
        "InterfaceTypeIndex": {"enumValue": "NONE"},
        "HasResidualStrength": {"boolValue": True},
        "PeakCohesion": {"doubleValue": 777.0},
        "NormalStiffness": {"doubleValue": 1e5},
        "ShearStiffness": {"doubleValue": 1e4},
    }
    return {
        "project": {
            "Unit_System": {"enumValue": units},
            "SRF_is_on": {"boolValue": True},
            "Iterations": {"intValue": 500},
            "Tolerance": {"doubleValue": 0.001},
        },
        "Bedding": {"Name": {"stringValue": "Bedding"}, **joint},
        "Fault": {"Name": {"stringValue": "Fault"}, **joint},
        "Rock": {
            "Name": {"stringValue": "Rock"},
            "StrengthType": {"enumValue": "GENERALIZED_HOEK_BROWN"},
            "UseSSR": {"boolValue": True},
        },
    }


class SimulatedRS3:
    def __init__(self, units="RFC_METRIC_MPA", slope_srf=slab_srf):
        self.slope_srf = slope_srf
        self.baseline = baseline(units)
        self.fault = None
        self.calls = []
        self.computed = []
        self.released = threading.Event()
        self.stalled = threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=list(self._handlers()))
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        if self.port == 60064:  # A real RS3's default, which the system may hand out like any other.
            self.port = self._server.add_insecure_port("127.0.0.1:0")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.stop(0).wait()

    def _handlers(self):
        stubs = str(Path(rs3.__file__).with_name("generatedFiles"))
        path = list(sys.path)
        sys.path.insert(0, stubs)
        modules = [import_module(f"rs3.generatedFiles.{name}Service_pb2") for name in SERVICES]
        sys.path[:] = path
        for service in (s for module in modules for s in module.DESCRIPTOR.services_by_name.values()):
            methods = {m.name: self._handler(m) for m in service.methods if hasattr(self, f"on_{m.name}")}
            yield grpc.method_handlers_generic_handler(service.full_name, methods)

    def _handler(self, method):
        reply = GetMessageClass(method.output_type)
        streams = method.name == "QuerySolidNodalResults"

        def answer(request, context):
            self.calls.append(method.name)
            if self.fault == "licence" and method.name == "compute":
                context.abort(grpc.StatusCode.UNKNOWN, "No license is available")
            if self.fault == "gone":
                context.abort(grpc.StatusCode.UNAVAILABLE, "Connection refused")
            if self.fault == "warning" and method.name == "compute":
                context.set_trailing_metadata([("warning-bin", "Poor elements ≥ 5%".encode())])
            fields = getattr(self, f"on_{method.name}")(request) or {}
            return (reply(**chunk) for chunk in fields) if streams else reply(**fields)

        kind = grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        return kind(answer, GetMessageClass(method.input_type).FromString, reply.SerializeToString)

    def value(self, owner, name):
        return next(iter(self.model[owner].get(name, {"": 0}).values()))

    def on__GetProgramVersion(self, request):
        return {
            "result": "4.001" if self.fault == "version" else f"4.0{version('RS3Scripting').split('.')[1]}"
        }

    def on_openFile(self, request):
        assert Path(request.path).is_absolute()
        self.model, self.is_copy = copy.deepcopy(self.baseline), False
        return {"result": "project"}

    def on__isViewLoaded(self, request):
        if self.fault == "view never loads":
            self.stalled.set()
        return {"result": self.fault != "view never loads"}

    def on_saveAs(self, request):
        Path(request.newLocation).write_text("copy")
        self.is_copy = True

    def on_close(self, request):
        assert not request.saveProject

    def on_getJointPropertyByName(self, request):
        return {"result": request.jointName}

    def on_getAllJointPropertiesInUse(self, request):
        return {"result": ["Fault"] if self.fault == "unknown joint" else ["Bedding", "Fault"]}

    def on_getAllMaterialPropertiesInUse(self, request):
        return {"result": ["Rock"]}

    def on_GetDefinedStageNames(self, request):
        return {"result": ["Initial", "Excavated"]}

    def on_GetProperty(self, request):
        return {"value": self.model[request.objectId].get(request.propertyName, {})}

    def on_SetProperty(self, request):
        assert self.is_copy, "the baseline itself was edited"
        if not (self.fault == "value ignored" and request.propertyName == "PeakCohesion"):
            fields = {field.name: value for field, value in request.value.ListFields()}
            self.model[request.objectId][request.propertyName] = fields

    on_GetProjectUnits = on_GetShearStrengthReduction = on_GetStressAnalysis = on_GetProperty
    on_SetShearStrengthReduction = on_SetProperty

    def on_compute(self, request):
        if self.fault == "slow compute":
            self.stalled.set()
            self.released.wait()
        if request.computeStart == "FROM_BEGINNING":
            self.computed.append(self.model)
        return {"result": "The mesh is invalid" if self.fault == "compute error" else ""}

    @property
    def srf(self):
        if self.value("Bedding", "InterfaceTypeIndex") != "MOHR_COULOMB":
            return 50
        cohesion = self.value("Bedding", "PeakCohesion") * UNITS[self.value("project", "Unit_System")][0]
        cohesion *= not self.value("Bedding", "HasResidualStrength")
        return self.slope_srf(cohesion, self.value("Bedding", "PeakFrictionAngle"))

    def on_readStagesSRFValuesConvergence(self, request):
        if self.fault == "unreadable status" or not self.computed:
            return {"success": False, "errorMessage": "No results file"}
        stages = [{"index": 1, "converged": True}, {"index": 2, "converged": self.srf >= 1}]
        return {
            "success": True,
            "isRecovery": self.fault == "recovery",
            "stagesConvergence": stages[: 1 if self.fault == "stage missing" else 2],
        }

    def on_QuerySRFValues(self, request):
        if self.fault == "no factors" or not self.value("project", "SRF_is_on"):
            return {}
        limit = self.srf if self.value("Bedding", "ApplySSR") else 50
        limit *= 0.5 if self.value("Rock", "UseSSR") else 1
        tried, (low, high) = [math.nan, 4.0], (0.0, 4.0)
        while high - low > self.value("project", "SRF_delta_FOS"):
            tried.append((low + high) / 2)
            low, high = (tried[-1], high) if tried[-1] <= limit else (low, tried[-1])
        return {"srfValues": [{"srf": srf, "converged": srf <= limit} for srf in tried]}

    def on_ReadResultsByStageSRFValueAndDataTypes(self, request):
        wanted = (request.stageNumber, request.srfValueNumber) == (2, 0)
        return {"resultsAvailable": wanted and self.fault != "no results"}

    def on_QuerySolidNodalResults(self, request):
        stress = UNITS[self.value("project", "Unit_System")][0]
        slip = SHEAR_KPA / stress / self.value("Bedding", "ShearStiffness")
        closure = NORMAL_KPA / stress / self.value("Bedding", "NormalStiffness")
        moved = {"displacementX": 0.6 * slip, "displacementY": -0.8 * slip, "displacementZ": -closure}
        if self.fault == "component missing":
            del moved["displacementY"]
        nodes = [{"nodalValues": {axis: value / 2 for axis, value in moved.items()}}, {"nodalValues": moved}]
        if request.baseRequest.HasField("sampleRegion"):
            del nodes[1]
        count = len(nodes) + (self.fault == "short stream")
        return [{"header": {"totalQueriedNodesCount": count}}, {"data": {"results": nodes}}]
