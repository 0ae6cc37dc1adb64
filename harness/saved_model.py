"""MLflow loads an exported model through this module, whose name is written into the model."""

from harness.inference.mlflow_model import _load_pyfunc

__all__ = ["_load_pyfunc"]
