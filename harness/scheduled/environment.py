"""The variables that a job must be given, since schedulers start it with almost none."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.recipe.shipped import find_recipe
from harness.recipe.values import resolve_path
from harness.recipe.yaml_tree import read_file
from harness.scheduled.job import Job

_OURS = ("BIA_DATA", "BIA_CACHE", "BIA_CACHE_GB", "MLFLOW_TRACKING_URI")
_LIBRARIES = (
    *("PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "XDG_CACHE_HOME"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT"),
    *("RAY_ADDRESS", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN_PATH", "SLURM_CONF", "SLURM_CLUSTERS"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_PROXIES = tuple(case(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for case in (str.lower, str.upper))
CREDENTIALS = (
    *("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"),
    *("RAY_AUTH_TOKEN", "HF_TOKEN", "PGPASSWORD"),
)
# A database's address may have a bare / in its password, or give the password as a parameter.
_WITH_PASSWORD = re.compile(r"://.*@|[?&;]\w*(password|passwd|pwd|token)=", re.IGNORECASE)


def named_by_recipe(job: Job) -> list[str]:
    """Each ${NAME} in the recipe, in those that it extends, and in the overrides."""
    texts = [*_texts(find_recipe(job.source, Path(job.source).expanduser())), *job.overrides]
    return list(dict.fromkeys(re.findall(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}", " ".join(texts))))


def _texts(path: Path) -> Iterator[str]:
    """The recipe has been loaded, so its files are sound."""
    root = read_file(path, [])
    yield str(root.plain())
    if (parent := root.value.get("extends")) and parent.value is not None:
        name = parent.as_text()
        yield from _texts(find_recipe(name, resolve_path("extends", name, parent), path).resolve())


def carried(job: Job) -> tuple[dict[str, str], list[str]]:
    """The variables that are set now and matter to the job, and the names of those that are too secret to print."""
    names = dict.fromkeys([*_OURS, *_LIBRARIES, *_PROXIES, *named_by_recipe(job), *CREDENTIALS])
    values = {name: os.environ[name] for name in names if name in os.environ}
    secret = [name for name, value in values.items() if _is_secret(name, value)]
    if job.options.executor == "slurm" and (sbatch := shutil.which("sbatch")):
        values["PATH"] = os.pathsep.join(dict.fromkeys([str(Path(sbatch).parent), "/usr/bin", "/bin"]))
    return {name: value for name, value in values.items() if name not in secret}, secret


def _is_secret(name: str, value: str) -> bool:
    """A proxy's address may have a password and no scheme."""
    return name in CREDENTIALS or bool(_WITH_PASSWORD.search(value)) or (name in _PROXIES and "@" in value)
