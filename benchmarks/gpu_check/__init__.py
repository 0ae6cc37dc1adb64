"""`make gpu-check`. It imports only the standard library, since the other packages may have yet to be installed."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".gpu-wheels"
