"""What the templates of GitHub and Kubernetes need. Their jobs run on another machine, in a copy of this folder."""

import glob
import logging
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem
from harness.scheduled.cron import Cron
from harness.scheduled.environment import CREDENTIALS, named_by_recipe
from harness.scheduled.job import Job
from harness.scheduled.limits import PREVIOUS

log = logging.getLogger(__name__)
_LEAST_GITHUB_MINUTES = 5
_DAYS_IN_GITHUB_CACHE = 7
_VOLUME = "/work"
# A pod asks for this much for each worker. The smallest machines with a GPU have room for it.
_CORES, _GIBIBYTES = 2, 8


def github(job: Job, cron: Cron) -> dict[str, Any]:
    def pattern(path: Path) -> str:
        text = glob.escape(os.path.relpath(path.expanduser())).replace("${{", "${{ '${{' }}")
        return f"./{text}" if text.startswith(("!", "#", " ", "~")) else text

    def command(words: list[str]) -> str:
        return shlex.join(["bia", *map(_within_folder, words)]).replace("${{", "$''{{")

    if cron.least_minutes_apart < _LEAST_GITHUB_MINUTES:
        raise InputError(
            Problem(f"GitHub starts a workflow at most every {_LEAST_GITHUB_MINUTES} minutes", key="--cron")
        )
    _warn_of_an_outside_recipe(job)
    caches_store, uploads_report = _is_inside(job.store), _is_inside(job.folder)
    if caches_store:
        _check_that_a_cache_will_do(job, cron)
    fits_hosted = job.options.executor == "local" and job.options.device in ("auto", "cpu")
    secrets = ["MLFLOW_TRACKING_URI", *CREDENTIALS]
    variables = dict.fromkeys(["BIA_DATA", "RAY_ADDRESS", "RAY_AUTH_MODE", "HF_ENDPOINT", *named_by_recipe(job)])
    return {
        "command": command(job.arguments()),
        "accepting": command(job.accepting_arguments()),
        "runner": "ubuntu-latest" if fits_hosted and caches_store and uploads_report else "self-hosted",
        "store": pattern(job.store) if caches_store else "",
        "report": pattern(job.folder) if uploads_report else "",
        "variables": [name for name in variables if name not in secrets],
        "secrets": secrets,
    }


def _check_that_a_cache_will_do(job: Job, cron: Cron) -> None:
    fix = "Give --store a folder outside this one, which a self-hosted runner keeps."
    if job.against != PREVIOUS:
        raise InputError(Problem("names a tag, but the workflow's store starts empty", fix, "--against"))
    if cron.most_days_apart >= _DAYS_IN_GITHUB_CACHE:
        log.warning(
            "GitHub drops a cache after %d idle days, so this job may never have a tag to compare with. %s",
            _DAYS_IN_GITHUB_CACHE,
            fix,
        )


def kubernetes(job: Job, image: str) -> dict[str, Any]:
    options = job.options
    problems = [
        Problem(f"{path} is not on the job's volume", f"Use a folder within this one, or under {_VOLUME}.", option)
        for option, path in (("--store", job.store), ("--out", job.folder))
        if not _is_on_volume(path)
    ]
    if options.executor == "slurm":
        problems.append(Problem("cannot be slurm in a pod", "Use --format cron on a login node.", "--executor"))
    if problems:
        raise InputError(*problems)
    _warn_of_an_outside_recipe(job)
    needs_gpus = options.executor == "local" and options.device != "cpu"
    if needs_gpus and options.device == "auto":  # or a pod that cannot use its GPU would hold it and train on the CPU
        job = replace(job, options=replace(options, device="cuda"))
    workers = (options.workers or 1) if options.executor == "local" else 1
    # Kubernetes would expand $(NAME).
    return {
        "arguments": [_within_folder(word).replace("$", "$$") for word in job.arguments()],
        "joins_ray": options.executor == "ray",
        "ray_address": "" if options.address == "auto" else (options.address or "").replace("$", "$$"),
        "image": image,
        "gpus": workers * needs_gpus,
        "cores": workers * _CORES,
        "gibibytes": workers * _GIBIBYTES,
    }


def _is_inside(path: Path, folder: str = ".") -> bool:
    """By its spelling, since this machine's links will not be there."""
    return Path(os.path.normpath(path.expanduser().absolute())).is_relative_to(Path(folder).absolute())


def _is_on_volume(path: Path) -> bool:
    return not str(path).startswith("~") and (_is_inside(path) or (path.is_absolute() and _is_inside(path, _VOLUME)))


def _warn_of_an_outside_recipe(job: Job) -> None:
    if not _is_inside(Path(job.source)):
        log.warning("The recipe is outside this folder, so the job needs it at the same path: %s", job.source)


def _within_folder(word: str) -> str:
    path = Path(word)
    if not path.is_absolute() or not path.is_relative_to(Path.cwd()):
        return word
    relative = path.relative_to(Path.cwd()).as_posix()
    return f"./{relative}" if relative.startswith(("-", "~")) else relative
