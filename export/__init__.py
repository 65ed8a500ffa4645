"""ONNX graphs made from a trained network, and the checks that they still agree with it."""

from monolift.core.privacy import opt_out_of_telemetry

opt_out_of_telemetry()
