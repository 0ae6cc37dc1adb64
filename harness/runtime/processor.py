"""What the CPU is, found without torch."""

import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path


def processor() -> str:
    """Its model, which also decides how fast a GPU is fed."""
    return _reported("model name") or platform.processor()


def processor_flags() -> list[str]:
    """Its instruction sets, where Linux lists them."""
    return _reported("flags").split()


@cache
def _reported(name: str) -> str:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s*:(.*)", Path("/proc/cpuinfo").read_text(errors="replace"), re.MULTILINE):
            return " ".join(found[1].split())
    return ""
