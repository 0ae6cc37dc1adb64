"""Regularizers as plain torch modules: `BIA()(z)` on an n × d matrix is enough."""

from harness.regularizers.bia import BIA
from harness.regularizers.context import Context
from harness.regularizers.corinfomax import CorInfoMax
from harness.regularizers.iso_ent import IsoEnt
from harness.regularizers.iso_frob import IsoFrob
from harness.regularizers.vicreg import VICReg

__all__ = ["BIA", "Context", "CorInfoMax", "IsoEnt", "IsoFrob", "VICReg"]
