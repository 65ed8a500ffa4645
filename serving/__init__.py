"""Running an exported model: in this process, or behind Triton."""

from monolift.core.privacy import opt_out_of_telemetry

opt_out_of_telemetry()
