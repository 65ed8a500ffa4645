"""OpenVINO, NNCF and ONNX Runtime report to their makers on import, unless told not to."""

import os


def opt_out_of_telemetry() -> None:
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
