"""A job as each scheduler wants it written. Whatever the user typed stays text in all of them."""

import glob
import json
import logging
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.errors import InputError, Problem, suggest
from harness.scheduled.cron import Cron
from harness.scheduled.environment import carried, named_by_recipe
from harness.scheduled.job import Job

log = logging.getLogger(__name__)
SCHEDULERS = ("cron", "systemd", "github", "kubernetes")
# Debian's cron refuses a whole crontab for one longer command.
_LONGEST_CRON_COMMAND = 998
_LEAST_GITHUB_MINUTES = 5
_SECRETS = ".config/bia/secrets.env"


def check_name(scheduler: str) -> None:
    if scheduler not in SCHEDULERS:
        raise InputError(Problem(f"is '{scheduler}'", suggest(scheduler, SCHEDULERS), "--format"))


def written(job: Job, cron: Cron, scheduler: str, image: str) -> str:
    makers: dict[str, Callable[[], dict[str, Any]]] = {
        "cron": lambda: _cron(job),
        "systemd": lambda: _systemd(job),
        "github": lambda: _github(job, cron),
        "kubernetes": lambda: _kubernetes(job, image),
    }
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        # GitHub's own expressions use Jinja's braces.
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = lambda text: json.dumps(_one_line(str(text)), ensure_ascii=False)
    return templates.get_template(f"{scheduler}.txt").render(name=job.name, cron=cron, **makers[scheduler]())


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise InputError(Problem(f"{text!r} has a control character, which a job cannot hold", "Use another name."))
    return text


def _local_command(job: Job) -> tuple[list[str], dict[str, str], bool]:
    """By its full path, with the variables to set, and whether more must come from the file of secrets."""
    script = Path(sys.executable).with_name("bia")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "harness"]
    variables, secret = carried(job)
    if secret:
        log.warning("Secrets are not printed. Write NAME='value' in ~/%s for: %s.", _SECRETS, ", ".join(secret))
    return [*program, *job.arguments()], variables, bool(secret)


def _cron(job: Job) -> dict[str, Any]:
    words, variables, has_secrets = _local_command(job)
    steps = [f"cd {shlex.quote(str(Path.cwd()))}", *[f"set -a && . ~/{_SECRETS}"] * has_secrets]
    steps.append(" ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), shlex.join(words)]))
    # Cron cuts a command at a bare %. Crons differ on \\ and on \ before %, so a pair of quotes follows each \.
    command = _one_line(" && ".join(steps)).replace("\\", "\\''").replace("%", "\\%")
    if len(command.encode()) > _LONGEST_CRON_COMMAND:
        message = f"the command has {len(command.encode()):,} bytes, and cron takes {_LONGEST_CRON_COMMAND}"
        raise InputError(Problem(message, "Move the overrides into the recipe, or use --format systemd."))
    return {"command": command}


def _systemd(job: Job) -> dict[str, Any]:
    def quoted(word: str) -> str:
        word = _one_line(word).replace("%", "%%")
        return word if re.fullmatch(r"[\w%$+,./:=@-]+", word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'

    words, variables, _ = _local_command(job)
    if re.search(r"""["'\\$]""", words[0]):  # systemd takes these in an argument, but not in the program's path
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *words]
    return {
        "command": " ".join(quoted(word.replace("$", "$$")) for word in words),
        # This setting takes no quotes; the slash keeps a last space or backslash from being read as syntax.
        "folder": _one_line(str(Path.cwd())).replace("%", "%%").rstrip("/") + "/",
        "variables": [quoted(f"{name}={value}") for name, value in variables.items()],
        "secrets": _SECRETS,
    }


def _portable(job: Job) -> list[str]:
    """For a job that runs elsewhere, in a copy of this folder."""
    if Path(_within_folder(job.source)).is_absolute():
        log.warning("The recipe is outside this folder, so the job needs it at the same path: %s", job.source)
    return [_within_folder(word) for word in job.arguments()]


def _within_folder(word: str) -> str:
    path = Path(word)
    if not path.is_absolute() or not path.is_relative_to(Path.cwd()):
        return word
    relative = path.relative_to(Path.cwd()).as_posix()
    return f"./{relative}" if relative.startswith(("-", "~")) else relative


def _github(job: Job, cron: Cron) -> dict[str, Any]:
    def pattern(path: Path) -> str:
        text = glob.escape(_within_folder(str(path))).replace("${{", "${{ '${{' }}")
        return f"./{text}" if text.startswith(("!", "#", " ")) else text

    if cron.least_minutes_apart < _LEAST_GITHUB_MINUTES:
        raise InputError(
            Problem(f"GitHub starts a workflow at most every {_LEAST_GITHUB_MINUTES} minutes", key="--cron")
        )
    keeps_store = Path(_within_folder(str(job.store.expanduser()))).is_absolute()
    is_hosted = job.options.executor == "local" and job.options.device in ("auto", "cpu") and not keeps_store
    return {
        "command": shlex.join(["bia", *_portable(job)]).replace("${{", "$''{{"),
        "runner": "ubuntu-latest" if is_hosted else "self-hosted",
        "store": "" if keeps_store else pattern(job.store),
        "report": pattern(job.folder),
        "variables": list(dict.fromkeys(["BIA_DATA", *named_by_recipe(job)])),
        "secrets": ["MLFLOW_TRACKING_URI", *["RAY_AUTH_TOKEN"] * (job.options.executor == "ray")],
    }


def _kubernetes(job: Job, image: str) -> dict[str, Any]:
    options = job.options
    needs_gpus = options.executor == "local" and options.device != "cpu"
    return {
        "arguments": [word.replace("$", "$$") for word in _portable(job)],  # or $(NAME) would be expanded
        "image": image,
        "gpus": (options.workers or 1) * needs_gpus,
    }
