"""Small made-up data sets in the real layouts. Each writer takes the makers' class index of every training image."""

import gzip
import io
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from harness.data.class_lists import class_list


def cycling(classes, per_class=2):
    return list(range(classes)) * per_class


def write_image(path: Path, kind="JPEG"):
    """Noise that depends on the file's name, so that the same image can lie in several layouts."""
    pixels = np.random.default_rng(zlib.crc32(path.name.encode())).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, kind)


def write_lines(path: Path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _with_test(labels):
    """(label, is test) pairs: the training images, then one test image of each class."""
    return [(label, False) for label in labels] + [(label, True) for label in sorted(set(labels))]


def cub(root, labels, image=write_image):
    folder = root / "CUB_200_2011"
    names = [f"{index + 1:03}.Bird_{index}" for index in range(max(labels) + 1)]
    rows = list(enumerate(sorted(_with_test(labels)), 1))
    # Within a class, the list is not in order of file name.
    paths = {number: f"{names[label]}/Bird_{99999 - number}.jpg" for number, (label, _) in rows}
    write_lines(folder / "classes.txt", (f"{number} {name}" for number, name in enumerate(names, 1)))
    write_lines(folder / "images.txt", (f"{number} {path}" for number, path in paths.items()))
    write_lines(folder / "image_class_labels.txt", (f"{number} {label + 1}" for number, (label, _) in rows))
    write_lines(folder / "train_test_split.txt", (f"{number} {int(not test)}" for number, (_, test) in rows))
    for path in paths.values():
        image(folder / "images" / path)
    return folder


def ultra_fgvc(folder, labels, test_labels=None):
    """`folder` is the one that holds images/ and anno/."""
    for part, members in (("train", labels), ("test", labels if test_labels is None else test_labels)):
        names = [f"{label + 1}_{part} {number}.png" for number, label in enumerate(members)]
        write_lines(
            folder / "anno" / f"{part}.txt", (f"{name} {one + 1}" for name, one in zip(names, members, strict=True))
        )
        for name in names:
            write_image(folder / "images" / name, "PNG")
    return folder


def _save_annotations(path, fields, rows, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"annotations": np.array([rows], dtype=[(field, object) for field in fields])} | more)


def _car_names(labels):
    return class_list("cars")[: max(labels) + 1]


def _car_files(labels):
    for part, members in (("train", labels), ("test", sorted(set(labels)))):
        yield part, {f"{number:05}.jpg": label for number, label in enumerate(members, 1)}


def cars_devkit(root, labels, test_labels_in="devkit"):
    for part, files in _car_files(labels):
        name = "devkit/cars_train_annos.mat" if part == "train" else f"{test_labels_in}/cars_test_annos_withlabels.mat"
        rows = [(1, 1, 7, 7, np.uint8(label + 1), file) for file, label in files.items()]
        _save_annotations(root / name, ["bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2", "class", "fname"], rows)
    savemat(root / "devkit/cars_meta.mat", {"class_names": np.array(_car_names(labels), dtype=object)})


def cars_images(root, labels, doubled=False):
    for part, files in _car_files(labels):
        for file in files:
            write_image(root.joinpath(*[f"cars_{part}"] * (1 + doubled), file))


def cars(root, labels):
    cars_images(root, labels)
    cars_devkit(root, labels)


def cars_class_folders(root, labels, slash="-"):
    names = _car_names(labels)
    for part, files in _car_files(labels):
        for file, label in files.items():
            write_image(root / "car_data/car_data" / part / names[label].replace("/", slash) / file)


def cars_tables(root, labels, headers=False):
    names = _car_names(labels)
    numbered = ["class_id,class_name", *(f"{number},{name}" for number, name in enumerate(names, 1))]
    write_lines(root / "names.csv", numbered if headers else names)
    for part, files in _car_files(labels):
        rows = [f"{file},1,1,7,7,{label + 1}" for file, label in files.items()]
        write_lines(root / f"anno_{part}.csv", ["file,x1,y1,x2,y2,class"] * headers + rows)


def cars_single_archive(root, labels, images=True):
    rows = [
        (f"car_ims/{number:06}.jpg", np.uint8(label + 1), np.uint8(test))
        for number, (label, test) in enumerate(sorted(_with_test(labels)), 1)
    ]
    names = np.array(_car_names(labels), dtype=object)
    _save_annotations(root / "cars_annos.mat", ["relative_im_path", "class", "test"], rows, class_names=names)
    for path, _, _ in rows if images else []:
        write_image(root / path)


def aircraft_variants(count=100):
    """In character order, with the real names that trip readers at their real indices."""
    names = [f"707-{index:03}" for index in range(35)] + ["ATR-72", "An-12"]
    names += [f"BAE 146-{index}" for index in range(37, 72)] + ["F-16A/B", "F/A-18"]
    return (names + [f"Falcon {index}" for index in range(74, 100)])[:count]


def aircraft_ids(labels):
    return {f"{number * 7919 % 10000:07}": pair for number, pair in enumerate(_with_test(labels))}


def aircraft(root, labels):
    folder, names, ids = root / "fgvc-aircraft-2013b/data", aircraft_variants(max(labels) + 1), aircraft_ids(labels)
    write_lines(folder / "variants.txt", sorted(names, key=str.lower))
    for part, wanted in (("trainval", False), ("test", True)):
        lines = (f"{image} {names[label]}" for image, (label, test) in ids.items() if test == wanted)
        write_lines(folder / f"images_variant_{part}.txt", lines)
    for image in ids:
        write_image(folder / "images" / f"{image}.jpg")
    return folder


def class_folders(folder, names, labels, ending=".jpg", image=write_image):
    for number, label in enumerate(labels):
        image(folder / names[label] / f"{folder.name}_{number:05}{ending}")


def herbarium19(root, labels, prefix="small-", image=write_image):
    names = sorted(map(str, range(max(labels) + 1)))
    class_folders(root / f"{prefix}train", names, labels, image=image)
    class_folders(root / f"{prefix}validation", names, [1, 2], image=image)


def imagenet100(root, labels):
    class_folders(root / "train", class_list("imagenet100"), labels, ".JPEG")
    class_folders(root / "val", class_list("imagenet100"), sorted(set(labels)), ".JPEG")


BREEDS = ["Abyssinian", "american_bulldog", "Bengal", "boxer"]


def pets(root, labels):
    rows = [(f"{BREEDS[label]}_{100 - number}", label, test) for number, (label, test) in enumerate(_with_test(labels))]
    for part, wanted in (("trainval", False), ("test", True)):
        lines = (f"{name} {label + 1} 1 1" for name, label, test in rows if test == wanted)
        write_lines(root / "annotations" / f"{part}.txt", lines)
    for number, (name, _, _) in enumerate(rows):
        write_image(root / "images" / f"{name}.jpg", "JPEG" if number else "GIF")
    (root / "images/Abyssinian_100.mat").write_bytes(b"MATLAB")


class _Python2Pickler(pickle._Pickler):
    """Writes text and bytes alike as Python 2's strings, which is how the real CIFAR files hold them."""

    def _save_string(self, value):
        content = value.encode() if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)

    dispatch = pickle._Pickler.dispatch | {str: _save_string, bytes: _save_string}


def python2_pickle(value):
    buffer = io.BytesIO()
    _Python2Pickler(buffer, protocol=2).dump(value)
    return buffer.getvalue().replace(b"numpy._core", b"numpy.core")


def _cifar(folder, labels, files, key, meta, test_file):
    """Returns the training rows."""
    folder.mkdir(parents=True)
    planes = np.random.default_rng(0).integers(0, 256, (len(labels), 3072), dtype=np.uint8)
    parts = dict(zip(files, np.array_split(np.arange(len(labels)), len(files)), strict=True))
    for file, rows in (parts | {test_file: np.arange(3)}).items():
        batch = {"data": planes[rows], f"{key}s": [labels[row] for row in rows], "coarse_labels": [0] * len(rows)}
        (folder / file).write_bytes(python2_pickle(batch))
    names = [f"thing_{index}" for index in range(max(labels) + 1)]
    (folder / meta).write_bytes(python2_pickle({f"{key}_names": names}))
    return planes


def cifar10(root, labels):
    files = [f"data_batch_{number}" for number in range(1, 6)]
    return _cifar(root / "cifar-10-batches-py", labels, files, "label", "batches.meta", "test_batch")


def cifar100(root, labels):
    return _cifar(root / "cifar-100-python", labels, ["train"], "fine_label", "meta", "test")


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def fashion_mnist(root, labels, ending=".gz"):
    root.mkdir(parents=True, exist_ok=True)
    for part, members in (("train", np.array(labels)), ("t10k", np.arange(3))):
        pixels = np.random.default_rng(0).integers(0, 256, (len(members), 28, 28))
        for name, array in (("images-idx3", pixels), ("labels-idx1", members)):
            (root / f"{part}-{name}-ubyte{ending}").write_bytes(gzip.compress(idx(array)) if ending else idx(array))
