"""Switches that stop dependencies from contacting their makers. They are read at import time."""

import os

OPT_OUTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}

os.environ.update(OPT_OUTS)
