"""What may be wrong with data that can be trained on: blank images, duplicates, and a surprising choice of classes."""

from collections import defaultdict
from collections.abc import Iterator

from harness.data.decoding import Traits
from harness.data.images import Images
from harness.data.levels import Levels, black_and_white
from harness.data.pool import UNLABELLED, in_class_order
from harness.data.split import Split
from harness.data.warning import first_few
from harness.recipe import Run
from harness.utils.text import count

# An image is blank if no channel spans this many of its 256 shades.
_LEAST_SHADES = 16


def doubts(run: Run, split: Split, test: Images | None) -> list[str]:
    return [*_image_doubts(split, test), *_numbers_in_order_of_name(run, split)]


def _image_doubts(split: Split, test: Images | None) -> Iterator[str]:
    images = split.training.images
    traits, levels = images.traits(), images.levels()
    in_order = split.file_order.argsort()
    if blank := [images.name(index) for index in in_order if _shades(traits[index], levels) < _LEAST_SHADES]:
        yield f"{_are(len(blank), 'image')} blank, or nearly so: {first_few(blank, 3)}."
    alike = defaultdict(list)
    for index in in_order:
        alike[traits[index].look].append(index)
    if groups := [group for group in alike.values() if len(group) > 1]:
        mixed = [group for group in groups if len(set(split.truth[group].tolist()) - {UNLABELLED}) > 1]
        pairs = [f"{images.name(group[0])} = {images.name(group[-1])}" for group in mixed or groups]
        where = f", and {_are(sum(map(len, mixed)), 'image')} in more than one class" if mixed else ""
        copies = sum(len(group) - 1 for group in groups)
        yield f"{_are(copies, 'image')} the same as another{where}: {first_few(pairs, 3)}."
    if test and (seen := [test.name(index) for index, one in enumerate(test.traits()) if one.look in alike]):
        yield f"{_are(len(seen), 'test image')} among the training images too: {first_few(seen, 3)}."


def _are(number: int, noun: str) -> str:
    return f"{count(number, noun)} {'is' if number == 1 else 'are'}"


def _shades(traits: Traits, levels: Levels) -> float:
    black, white = black_and_white(traits.span, levels) if traits.span else (0, 256)
    return 256 * traits.contrast / (white - black)


def _numbers_in_order_of_name(run: Run, split: Split) -> Iterator[str]:
    if run.settings["dataset.name"] != "folder" or isinstance(run.dataset.known_classes, list):
        return
    known = split.training.known_classes
    taken, lowest = split.class_names[:known], in_class_order(split.class_names)[:known]
    if taken != lowest:
        yield (
            f"Folders are in order of name, not of number, so the known classes are {first_few(taken, 8)}, where a "
            f"table of the same images gives {first_few(lowest, 8)}. To choose, list them in dataset.known_classes."
        )
