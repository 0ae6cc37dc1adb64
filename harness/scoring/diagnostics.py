"""What the report's diagnostics need of the scored images. `truth` is −1 for an image that is not scored."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from harness.data.cropping import squares
from harness.data.images import Images
from harness.metrics.accuracy import matched_classes
from harness.metrics.agreement import agreement
from harness.store.arrays import Arrays
from harness.store.diagnostics import CLASSES_ACROSS, PICTURE_SIDE, PICTURES_OF_A_CLASS, Confusion, picture_corner

_MAPPED_CLASSES, _POINTS_OF_A_CLASS, _KEPT_DIMENSIONS = 10, 40, 50


def confusion_of(truth: np.ndarray, clusters: np.ndarray, known_classes: int, matches: bool = True) -> Confusion | None:
    """Unless it `matches`, a cluster's number is a class already."""
    truth, clusters = truth[truth >= 0], clusters[truth >= 0]
    if not len(truth):
        return None
    answers = matched_classes(truth, clusters) if matches else clusters
    pairs, images = np.unique(np.column_stack([truth, answers]), axis=0, return_counts=True)
    return Confusion(known_classes, np.column_stack([pairs, images]).tolist(), agreement(truth, answers, known_classes))


def spread_classes(truth: np.ndarray, known_classes: int, count: int) -> list[int]:
    """Half old and half new where there are enough, evenly spaced since neighbours in a list are often alike."""
    classes = np.unique(truth[truth >= 0])
    old, new = classes[classes < known_classes], classes[classes >= known_classes]
    of_old = min(len(old), max(count // 2, count - len(new)))
    wanted = (old, of_old), (new, min(len(new), count - of_old))
    return [int(part[len(part) * place // number]) for part, number in wanted for place in range(number)]


def feature_sample(truth: np.ndarray, features: Tensor, known_classes: int) -> Arrays:
    """The same images in every run on a split. Their unit-length features are kept on their principal axes."""
    classes = spread_classes(truth, known_classes, _MAPPED_CLASSES)
    rows = np.concatenate([np.flatnonzero(truth == label)[:_POINTS_OF_A_CLASS] for label in classes])
    points = normalize(features[rows].cpu().double(), dim=1)
    left, lengths, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    return {"points": (left * lengths)[:, :_KEPT_DIMENSIONS].float().numpy(), "classes": truth[rows]}


def class_pictures(truth: np.ndarray, images: Images) -> Image.Image:
    rows = math.ceil((int(truth.max()) + 1) / CLASSES_ACROSS)
    sheet = Image.new("RGB", (CLASSES_ACROSS * PICTURES_OF_A_CLASS * PICTURE_SIDE, rows * PICTURE_SIDE), "silver")
    for label in np.unique(truth[truth >= 0]).tolist():
        left, top = picture_corner(label)
        for place, index in enumerate(np.flatnonzero(truth == label)[:PICTURES_OF_A_CLASS]):
            picture = Image.fromarray(squares(images.open(index), PICTURE_SIDE)[0])
            sheet.paste(picture, (left + place * PICTURE_SIDE, top))
    return sheet
