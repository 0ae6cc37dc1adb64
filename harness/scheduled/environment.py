"""The variables that a job must be given, since schedulers start it with almost none."""

import os
import re
import shutil
from pathlib import Path

from harness.recipe.shipped import find_recipe
from harness.scheduled.job import Job
from harness.text import decode

_OURS = ("BIA_DATA", "BIA_CACHE", "BIA_CACHE_GB", "MLFLOW_TRACKING_URI")
_LIBRARIES = ("HF_HOME", "HF_HUB_OFFLINE", "CUDA_VISIBLE_DEVICES", "PYTHONPATH", "RAY_ADDRESS", "RAY_AUTH_TOKEN_PATH")
_CREDENTIALS = ("RAY_AUTH_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


def named_by_recipe(job: Job) -> list[str]:
    """Each ${NAME} in the recipe's own file and in the overrides."""
    text = decode(find_recipe(job.source, Path(job.source).expanduser()).read_bytes())
    return list(dict.fromkeys(re.findall(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}", " ".join([text, *job.overrides]))))


def carried(job: Job) -> tuple[dict[str, str], list[str]]:
    """The variables that are set now and matter to the job, and the names of those that are too secret to print."""
    names = dict.fromkeys([*_OURS, *_LIBRARIES, *named_by_recipe(job), *_CREDENTIALS])
    values = {name: os.environ[name] for name in names if name in os.environ}
    secret = [name for name, value in values.items() if name in _CREDENTIALS or re.search(r"://[^/]*@", value)]
    if job.options.executor == "slurm" and (sbatch := shutil.which("sbatch")):
        values["PATH"] = os.pathsep.join(dict.fromkeys([str(Path(sbatch).parent), "/usr/bin", "/bin"]))
    return {name: value for name, value in values.items() if name not in secret}, secret
