"""What a run needs, besides its weights, to sort images that it has never seen. No hidden label goes into it."""

import zipfile
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import pad

from harness.methods import Method
from harness.runtime.row_blocks import BLOCK_VALUES, blocks
from harness.scoring.nearness import Members, Reach
from harness.utils.files import replacing

_PARTS = {"reach": Reach, "members": Members}


@dataclass(frozen=True, eq=False)
class Groups:
    """A method that clusters has the `centres` of its embeddings. For one that classifies, a group is a logit.

    `known` has the known classes' names in the order of their labels. An older file lacks it, and the `reach`.
    Where there are `members`, they stand in for the centres.
    """

    names: list[str]
    is_new: list[bool]
    centres: Tensor | None
    known: list[str] | None = None
    reach: Reach | None = None
    members: Members | None = None

    @classmethod
    def of(
        cls, method: Method, features: Tensor, clusters: np.ndarray, labels: np.ndarray, known: list[str]
    ) -> "Groups":
        """From the training images. The new groups are numbered from the largest."""
        embeddings, members = method.embed(features).cpu(), None
        if (logits := method.logits(features[:1])) is not None:
            centres, size, classes = None, logits.shape[1], dict(enumerate(known))
        else:
            clusters = np.unique(clusters, return_inverse=True)[1]
            if not method.build_clusterer().has_centres:
                members = Members.of(embeddings, torch.from_numpy(clusters), torch.from_numpy(labels))
            size = int(clusters.max()) + 1
            centres = torch.stack([embeddings[clusters == cluster].mean(0) for cluster in range(size)])
            classes = _classes_of_clusters(clusters, labels, known)
        by_size = np.argsort(-np.bincount(clusters, minlength=size), kind="stable")
        reach = Reach.of(embeddings, torch.from_numpy(clusters))
        return replace(cls._named(classes, by_size.tolist(), centres, known), reach=reach, members=members)

    @classmethod
    def _named(cls, classes: dict[int, str], order: list[int], centres: Tensor | None, known: list[str]) -> "Groups":
        """The groups that have no class are numbered in this `order`."""
        unused = (name for number in count(1) if (name := f"new_{number}") not in known)
        names, groups = classes | {group: next(unused) for group in order if group not in classes}, range(len(order))
        return cls([names[group] for group in groups], [group not in classes for group in groups], centres, known)

    @property
    def _classes(self) -> dict[int, str]:
        return {group: name for group, name in enumerate(self.names) if not self.is_new[group]}

    def names_these(self, known: list[str]) -> bool:
        return self.known == known if self.known else set(self._classes.values()) == set(known)

    def renamed(self, known: list[str]) -> "Groups":
        new_names = dict(zip(self.known or (), known, strict=True))
        return self._with({group: new_names[name] for group, name in self._classes.items()}, known)

    def matched_again(self, clusters: np.ndarray, labels: np.ndarray, known: list[str]) -> "Groups":
        """As `renamed`, for a file that does not say which class had which name."""
        if self.centres is None:
            return self._with(dict(enumerate(known)), known)
        return self._with(_classes_of_clusters(np.unique(clusters, return_inverse=True)[1], labels, known), known)

    def _with(self, classes: dict[int, str], known: list[str]) -> "Groups":
        by_number = sorted(range(len(self.names)), key=lambda group: (len(self.names[group]), self.names[group]))
        return replace(self._named(classes, by_number, self.centres, known), reach=self.reach, members=self.members)

    def choose(self, method: Method, features: Tensor, in_blocks: bool = False) -> tuple[Tensor, Tensor]:
        """Each image's group, and a confidence: its softmax share, or how much nearer its centre is than the next.

        The images go one by one, since matrix products round differently at other shapes. Members are too many
        for that with a whole pile, which may ask to go `in_blocks`.
        """
        if (members := self.members) and len(features):
            parts = blocks(len(features), len(members.units) if in_blocks else BLOCK_VALUES)
            found = [members.choose(method.embed(features[part].clone())) for part in parts]
            return torch.cat([groups for groups, _ in found]), torch.cat([margins for _, margins in found])
        groups, confidences = torch.empty(len(features), dtype=torch.long), torch.empty(len(features))
        centres = None if self.centres is None else self.centres.double()
        for at in range(len(features)):
            row = features[at : at + 1].clone()
            if (logits := method.logits(row)) is not None:
                confidences[at], groups[at] = (logits[0] / method.build_classifier().temperature).softmax(0).max(0)
            else:
                assert centres is not None
                distances = (method.embed(row).cpu().double() - centres).norm(dim=1)
                nearest, which = pad(distances, (0, 1), value=torch.inf).topk(2, largest=False)
                groups[at], confidences[at] = which[0], 1 - nearest[0] / nearest[1].clamp_min(1e-12)
        return groups, confidences

    def fits(self, method: Method, features: Tensor) -> list[bool | None]:
        """Whether each image lies within reach of some group. An older file cannot tell."""
        reach = self.reach
        return [reach.holds(method.embed(row[None].clone())[0]) if reach else None for row in features]

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save(vars(self) | {name: asdict(part) for name in _PARTS if (part := getattr(self, name))}, file)

    @classmethod
    def read(cls, path: Path) -> "Groups":
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
            if archive.testzip():
                raise zipfile.BadZipFile(f"{path} fails its checksum")
        saved = torch.load(path, "cpu", weights_only=True)
        return cls(**saved | {name: kind(**saved[name]) for name, kind in _PARTS.items() if saved.get(name)})


def _classes_of_clusters(clusters: np.ndarray, labels: np.ndarray, known: list[str]) -> dict[int, str]:
    """One to one, so that the most labelled images lie in their class's cluster."""
    counts = np.zeros((clusters.max() + 1, len(known)), dtype=int)
    np.add.at(counts, (clusters[labels >= 0], labels[labels >= 0]), 1)
    pairs = zip(*linear_sum_assignment(counts, maximize=True), strict=True)
    return {int(cluster): known[label] for cluster, label in pairs if counts[cluster, label]}
