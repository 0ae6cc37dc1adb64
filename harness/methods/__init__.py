"""One method to a file, and all that is needed to write another. docs/writing-a-method.md describes these names."""

from harness.backbones.backbone import Backbone
from harness.backbones.inputs import Inputs
from harness.clustering.hierarchy import build_hierarchy
from harness.clustering.infomap import infomap
from harness.errors import InputError, Problem
from harness.methods.base import Method
from harness.methods.clusterers import (
    BalancedKMeans,
    Classifier,
    KMeans,
    MeanShiftWard,
    Request,
    SemiSupervisedKMeans,
    Spectral,
    Ward,
)
from harness.methods.given import Batch, Epoch, FinishedStage, Step, Task
from harness.methods.optimizers import Group, Optimizer
from harness.methods.shared_settings import AsksForLabels, ChoosesEpoch, NeedsK, TriesK
from harness.methods.teacher import Teacher
from harness.recipe.declarations import Batches, Form, Pass, Stage
from harness.runtime.precision import at_least_float32

__all__ = [
    "AsksForLabels",
    "Backbone",
    "BalancedKMeans",
    "Batch",
    "Batches",
    "ChoosesEpoch",
    "Classifier",
    "Epoch",
    "FinishedStage",
    "Form",
    "Group",
    "InputError",
    "Inputs",
    "KMeans",
    "MeanShiftWard",
    "Method",
    "NeedsK",
    "Optimizer",
    "Pass",
    "Problem",
    "Request",
    "SemiSupervisedKMeans",
    "Spectral",
    "Stage",
    "Step",
    "Task",
    "Teacher",
    "TriesK",
    "Ward",
    "at_least_float32",
    "build_hierarchy",
    "infomap",
]
