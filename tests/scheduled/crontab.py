"""Starting a crontab's line as cron does."""

import re


def shell_command(crontab):
    """Cron takes what follows a bare % for input, and drops the backslash before any other."""
    (line,) = (line for line in crontab.splitlines() if not line.startswith("#"))
    command = re.match(r"(?:\\.|[^%])*", line.split(maxsplit=5)[5])[0]
    return ["/bin/sh", "-c", re.sub(r"\\(.)", lambda found: "%" if found[1] == "%" else found[0], command)]


def environment(home):
    return {"HOME": str(home), "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
