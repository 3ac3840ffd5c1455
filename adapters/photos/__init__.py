"""Analyses photos, selects the best of an album, and learns from a user's picks.

`plan` imports only `enricher` and `value_source`, which work without the `photos` extra.
"""

import os

# ONNX Runtime and the Hugging Face client send telemetry by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
