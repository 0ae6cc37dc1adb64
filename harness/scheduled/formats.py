"""A job as each scheduler wants it written. Whatever the user typed stays text in all of them."""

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
from harness.scheduled import elsewhere
from harness.scheduled.cron import Cron
from harness.scheduled.environment import carried
from harness.scheduled.job import Job

log = logging.getLogger(__name__)
SCHEDULERS = ("cron", "systemd", "github", "kubernetes")
# Debian's cron refuses a whole crontab for one longer command.
_LONGEST_CRON_COMMAND = 998
_SECRETS = ".config/bia/secrets.env"


def check_name(scheduler: str) -> None:
    if scheduler not in SCHEDULERS:
        raise InputError(Problem(f"is '{scheduler}'", suggest(scheduler, SCHEDULERS), "--format"))


def written(job: Job, cron: Cron, scheduler: str, image: str) -> str:
    makers: dict[str, Callable[[], dict[str, Any]]] = {
        "cron": lambda: _cron(job),
        "systemd": lambda: _systemd(job),
        "github": lambda: elsewhere.github(job, cron),
        "kubernetes": lambda: elsewhere.kubernetes(job, image),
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
    templates.filters["one_line"] = _one_line
    templates.filters["yaml"] = lambda text: json.dumps(_one_line(str(text)), ensure_ascii=False)
    return templates.get_template(f"{scheduler}.txt").render(name=job.printed_name, cron=cron, **makers[scheduler]())


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise InputError(Problem(f"{text!r} has a control character, which a job cannot hold", "Use another name."))
    return text


def _local_command(job: Job) -> tuple[list[str], dict[str, str]]:
    """By its full path, with the variables to set."""
    script = Path(sys.executable).with_name("bia")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "harness"]
    variables, secret = carried(job)
    if secret:
        log.warning("Secrets are not printed. Write NAME='value' in ~/%s for: %s.", _SECRETS, ", ".join(secret))
    return [*program, *job.arguments()], variables


def _cron(job: Job) -> dict[str, Any]:
    words, variables = _local_command(job)
    steps = [f"cd {shlex.quote(str(Path.cwd()))}", f"if [ -f ~/{_SECRETS} ]; then set -a; . ~/{_SECRETS}; fi"]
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

    words, variables = _local_command(job)
    if re.search(r"""["'\\$]""", words[0]):  # systemd takes these in an argument, but not in the program's path
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *words]
    return {
        "command": " ".join(quoted(word.replace("$", "$$")) for word in words),
        # This setting takes no quotes; the slash keeps a last space or backslash from being read as syntax.
        "folder": _one_line(str(Path.cwd())).replace("%", "%%").rstrip("/") + "/",
        "variables": [quoted(f"{name}={value}") for name, value in variables.items()],
        "secrets": _SECRETS,
    }
