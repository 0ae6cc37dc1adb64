"""Writing a model in MLflow's format."""

from importlib.metadata import version
from pathlib import Path

from harness.tracking.connection import prepare_environment


def save_pyfunc(folder: Path, loader_module: str, data: Path, packages: list[str], run_id: str) -> None:
    """The requirements are given, since MLflow would otherwise load the model in a new process to guess them."""
    prepare_environment()
    import mlflow.pyfunc

    mlflow.pyfunc.save_model(
        folder,
        loader_module=loader_module,
        data_path=str(data),
        pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in packages],
        metadata={"run_id": run_id},
    )
