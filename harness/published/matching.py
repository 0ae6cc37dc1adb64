"""Whether a run has the settings of a cell in a paper."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from harness.recipe import Run, load_recipe
from harness.recipe.components import built_in
from harness.recipe.presets import dataset_preset
from harness.recipe.schema import NO_REGULARIZER, RUN_KEYS, START, BackboneSettings, TrainSettings

# The same DINO weights under their Hugging Face name.
_SAME_BACKBONE = {"facebook/dino-vitb16": BackboneSettings.name}
# With registers, as in every paper that says which weights it used; and without, which the others may have used.
DINOV2 = "vit_base_patch14_reg4_dinov2.lvd142m"
_SAME_BACKBONE |= dict.fromkeys(["vit_base_patch14_dinov2.lvd142m", "facebook/dinov2-base"], DINOV2)
# GPC's figures are with K unknown, which its released code cannot do.
_AS_PUBLISHED = {"gpc": {"mode": "estimating"}}
_FREE = {
    # These do not change what is trained or how it is scored.
    *(
        "dataset.root",
        "regularizer.label",
        "train.profile",
        "evaluate.every",
        "evaluate.k",
        "evaluate.metrics",
        *RUN_KEYS,
    ),
    # These opt in to what the authors' code does.
    *("method.selection", "method.pseudo_labels"),
    # The paper leaves these open.
    *("train.precision", "method.regularize_in", "method.distillation_images"),
}
_OF_ESTIMATES = {"evaluate.k_max", "evaluate.k_estimator"}
_SCORING = (*_OF_ESTIMATES, "evaluate.restarts", "evaluate.mean_shift")


@dataclass(frozen=True)
class Cell:
    """The settings that the paper's tables vary. All others are the presets', and so is a batch size of 128."""

    dataset: str
    method: str
    regularizer: str = NO_REGULARIZER
    batch_size: int = TrainSettings.batch_size
    label_noise: float = 0.0
    imbalance: float = 1.0
    features: str = "cls"
    # VICReg's weights. Table 5 does not give them, but its figures equal this cell of Tables A1 to A3.
    variance: float = 25.0
    covariance: float = 1.0
    is_dinov2: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether its protocol is that of the main tables."""
        return self == Cell(self.dataset, self.method, self.regularizer, is_dinov2=self.is_dinov2)


def has_settings_of(run: Run, recipe: dict[str, Any]) -> bool:
    """Whether it is the run of that recipe, in all that decides its accuracy with K known."""
    free = _FREE | _OF_ESTIMATES
    return "split" not in run.settings["vary"] and _compared(run, free) == _compared(_run_of(json.dumps(recipe)), free)


def accuracy_cell(run: Run, estimated_k: bool) -> Cell | None:
    return _cell(run, _FREE if estimated_k else _FREE | _OF_ESTIMATES)


def cost_cell(run: Run) -> Cell | None:
    """The cost of an epoch depends neither on how many there are nor on the scoring."""
    return _cell(run, _FREE | {"train.epochs", *_SCORING})


def _cell(run: Run, free: set[str]) -> Cell | None:
    if run.plugins or run.dataset.task != "gcd" or dataset_preset(run.reader.name).get("dataset.task"):
        return None
    if "split" in run.settings["vary"] or run.regularizer_name not in (NO_REGULARIZER, *built_in("regularizer")):
        return None
    vicreg = run.terms[0].arguments if run.regularizer_name == "vicreg" else {}
    cell = Cell(
        run.reader.name,
        run.method.name,
        run.regularizer_name,
        run.train.batch_size if "train.batch_size" in run.overridden_presets else Cell.batch_size,
        run.dataset.label_noise,
        run.dataset.imbalance,
        run.backbone.features,
        **{name: vicreg[name] for name in ("variance", "covariance") if name in vicreg},
        is_dinov2=_SAME_BACKBONE.get(run.backbone.name, run.backbone.name) == DINOV2,
    )
    return cell if _compared(run, free) == _compared(_paper_run(cell), free) else None


def _paper_run(cell: Cell) -> Run:
    vicreg = {"variance": cell.variance, "covariance": cell.covariance} if cell.regularizer == "vicreg" else {}
    recipe = {
        "dataset": {"name": cell.dataset, "label_noise": cell.label_noise, "imbalance": cell.imbalance},
        "backbone": {"features": cell.features} | ({"name": DINOV2} if cell.is_dinov2 else {}),
        "method": {"name": cell.method} | _AS_PUBLISHED.get(cell.method, {}),
        "regularizer": {"name": cell.regularizer} | vicreg,
    } | ({} if cell.batch_size == Cell.batch_size else {"train.batch_size": cell.batch_size})
    return _run_of(json.dumps(recipe))


@cache
def _run_of(recipe: str) -> Run:
    return load_recipe(json.loads(recipe)).runs[-1]


def _compared(run: Run, free: set[str]) -> dict[str, Any]:
    """A first stage is compared by what it trains; its scoring does not carry over."""
    settings = {key: value for key, value in run.settings.items() if key not in free and not key.startswith(START)}
    return settings | {
        "backbone.name": _SAME_BACKBONE.get(run.backbone.name, run.backbone.name),
        "start": run.start and _compared(run.start, free | set(_SCORING)),
    }
