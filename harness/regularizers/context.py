"""What a regularizer may know besides the features."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Generator, Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """One training step, as a regularizer sees it.

    Attributes:
        labels: One for each image; −1 where it is unlabelled. Hidden labels are never here.
        indices: Each image's number in the training set, the same in every epoch.
        outputs: The method's outputs, each views × images × width and with gradients: `projections`
            and `logits`, where the method has them.
        epoch: Counted from 0.
        step: Counted from 0 over the whole run.
        generator: For the regularizer's own random draws, on the features' device.
    """

    labels: Tensor
    indices: Tensor | None = None
    outputs: Mapping[str, Tensor] = field(default_factory=dict)
    epoch: int = 0
    step: int = 0
    generator: Generator | None = None
    # The unlabelled images' places. Choosing them by a mask would make the host wait for a GPU.
    _unlabelled: Tensor | None = None

    @property
    def labelled(self) -> Tensor:
        return self.labels >= 0

    @property
    def logits(self) -> Tensor | None:
        return self.outputs.get("logits")

    @property
    def projections(self) -> Tensor | None:
        return self.outputs.get("projections")
