"""Keeping the password in MLFLOW_TRACKING_URI out of messages and records."""

import logging
import os
import re
from urllib.parse import unquote

# A database's address may have a bare / or @ in its password, or give the password as a parameter.
_LOGIN = re.compile(r"^(?P<scheme>[\w+-]+://)?[^:]*?(:(?P<password>.*))?@", re.DOTALL)
_PARAMETER = re.compile(r"(?P<name>(password|passwd|pwd|token|secret)(=|%3D))(?P<password>.+?)(?=[&;]|%3B|$)", re.I)
# Hiding a shorter one wherever it stands would garble the message, and so give it away.
_SHORTEST_ALONE = 4


def without_login(uri: str) -> str:
    uri = _PARAMETER.sub(r"\g<name>***", uri)
    return uri if uri.startswith("sqlite") else _LOGIN.sub(r"\g<scheme>", uri)


def redacted(text: str) -> str:
    """Libraries quote the whole address, or the piece of a password that they took for a host or a port."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    login = None if uri.startswith("sqlite") else _LOGIN.match(_PARAMETER.sub("", uri))
    if login:
        text = text.replace(login[0], login["scheme"] or "")
    written = [found["password"] for found in (login, *_PARAMETER.finditer(uri)) if found and found["password"]]
    pieces = {piece for one in written for piece in (one, unquote(one), *re.split(r"[@/:?#]", one)) if piece}
    for piece in sorted(pieces, key=len, reverse=True):
        text = text.replace(piece, "***") if len(piece) >= _SHORTEST_ALONE else text.replace(f"={piece}", "=***")
    return text


def cause_of(error: Exception) -> str:
    first_line = redacted(str(error)).partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:240]}"


def redact_mlflows_log() -> None:
    """Call this after importing MLflow, which sets its handlers up."""
    for handler in logging.getLogger("mlflow").handlers:
        handler.addFilter(_redact)


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(logging.Formatter().format(record)), ()
    record.exc_info = record.exc_text = record.stack_info = None
    return True
