"""Writing a plug-in into a test's folder."""

from textwrap import dedent

from tests.tiny import train

HEAD = """
import collections, dataclasses, sys
import numpy as np
import torch
from torch import nn
from harness.methods import *
from harness.methods.cms import CMS
from harness.methods.simgcd import SimGCD

class Linear(Method):
    def build(self):
        self.head = nn.Linear(self.feature_dim, self.task.known_classes)

    def step(self, batch):
        features = self.features(batch.inputs)
        loss = nn.functional.cross_entropy(self.head(features), batch.labels.repeat(2), ignore_index=-1)
        return Step(loss, {}, features)
"""


def plugin(folder, source, name="Mine"):
    """Give the name by which a recipe knows it."""
    (folder / "mine.py").write_text(HEAD + dedent(source), encoding="utf-8")
    return f"{folder / 'mine.py'}:{name}"


def trained(folder, source, overrides=None, **options):
    """Give the result of the method `Mine`, with the store in the folder."""
    return train(folder / "runs", {"method": plugin(folder, source)} | (overrides or {}), **options)[-1]
