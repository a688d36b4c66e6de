"""A fitted model as SQL or ONNX, which decides without gameproof."""

from gameproof.exporting.export import export

__all__ = ["export"]
