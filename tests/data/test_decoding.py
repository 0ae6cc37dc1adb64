import hashlib
import io
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from harness import InputError
from harness.data import decoding
from harness.data.cropping import squares
from harness.data.images import ImageArray, ImageFiles
from harness.data.levels import in_8_bits, levels_for, span_of
from harness.data.opening import open_split, read_pool, read_test_pool
from harness.data.readers.folder import Folder
from tests.datasets.reading import run_on
from tests.tiny import image_tree

RAMP = np.arange(256).reshape(16, 16)
NOISE = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)


def files(folder, images, **options):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(folder / name)
    return ImageFiles(folder, list(images), **{"upright": True} | options)


def plain_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def grey(images, index=0):
    return np.asarray(images.open(index))[..., 0]


def drawing(alpha):
    image = Image.new("RGBA", alpha.shape, "black")
    image.putalpha(Image.fromarray(alpha.astype(np.uint8)))
    return image


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("floats.tif", (RAMP / 255).astype("f4")),
        ("8 bits in 16.png", RAMP.astype("u2")),
        ("12 bits.tif", (RAMP * 16 + 7).astype("u2")),
        ("16 bits.pgm", (RAMP * 257).astype("u2")),
        ("signed.tif", (RAMP * 16 - 1024).astype("i4")),
        ("narrow.png", (RAMP + 30_000).astype("u2")),
        ("huge.tif", (RAMP * 1e20).astype("f4")),
    ],
)
def test_a_deep_image_keeps_every_shade_and_gets_a_digest_of_its_own(tmp_path, name, values):
    images = files(tmp_path, {name: values})
    assert np.array_equal(grey(images), RAMP)
    assert images.digests()[0].startswith(plain_digest(tmp_path / name) + " from ")


def test_images_that_were_always_read_well_keep_their_pixels_and_plain_digests(tmp_path):
    deep = {"16.png": (RAMP * 257).astype("u2"), "dim.png": RAMP.astype("u2") * 8}
    as_they_stand = {"whole.tif": RAMP.astype("i4"), "floats.tif": (RAMP + 0.75).astype("f4")}
    images = files(tmp_path, deep | as_they_stand | {"opaque.png": Image.fromarray(NOISE).convert("RGBA")})
    expected = [plain_digest(tmp_path / name) for name in images.paths]
    assert (images.digests(), images.identities()) == (expected, [f"{one} upright" for one in expected])
    for index, pixels in enumerate([RAMP, RAMP // 32, RAMP, RAMP, NOISE[..., 0]]):
        assert np.array_equal(grey(images, index), pixels)


def test_subsets_and_the_test_split_are_scaled_like_all_the_training_images(tmp_path):
    dim, bright = RAMP.astype("u2"), (RAMP * 16).astype("u2")
    names = [f"{split}/{kind}/{number}.png" for split in ("train", "test") for kind in "ab" for number in range(3)]
    files(tmp_path, dict.fromkeys(names, dim) | {"train/b/2.png": bright})
    run = run_on("folder", tmp_path, max_per_class=2)
    split = open_split(run, read_pool(run))
    assert split.summary()["levels"] == {"uint16": [0, 4096]}
    for images in (split.training.images, read_test_pool(run).images):
        assert np.array_equal(grey(images), RAMP // 16)
    alone = ImageFiles(tmp_path, names[:1], upright=True)
    assert np.array_equal(grey(alone), RAMP)
    assert alone.identities()[0] not in split.training.images.identities()
    assert np.array_equal(grey(ImageFiles(tmp_path, names[:1], given_levels=split.summary()["levels"])), RAMP // 16)


@given(st.lists(arrays("f4", (2, 3), elements=st.floats(width=32)), min_size=1, max_size=3))
def test_a_greater_value_is_never_darker_in_any_image_of_a_set(values):
    images = [Image.fromarray(one) for one in values]
    levels = levels_for(map(span_of, images))
    numbers, shades = np.ravel(values), np.ravel([np.asarray(in_8_bits(image, levels)) for image in images])
    assert not shades[np.isnan(numbers)].any()
    shades, numbers = shades[np.isfinite(numbers)].astype(int), numbers[np.isfinite(numbers)]
    assert (np.diff(shades[numbers.argsort()]) >= 0).all()
    assert len(set(numbers.tolist())) < 2 or np.ptp(shades) >= 31


def test_transparent_parts_are_grey_in_your_own_images_and_ignored_in_the_benchmarks(tmp_path):
    ink = {"ink.png": drawing(RAMP % 2 * 255)}
    own, benchmark, plain = (
        files(tmp_path, ink),
        files(tmp_path, ink, upright=False),
        plain_digest(tmp_path / "ink.png"),
    )
    assert np.array_equal(grey(own), np.where(RAMP % 2, 0, 128))
    assert not grey(benchmark).any()
    assert own.digests() == files(tmp_path, ink, on_grey=True).digests() == [f"{plain} on grey"]
    assert benchmark.digests() == [plain]


def test_a_memo_without_the_images_traits_is_not_trusted(tmp_path):
    images = files(tmp_path, {"ink.png": drawing(RAMP)})
    expected = images.digests()
    images.memo_path.write_text(json.dumps({"ink.png": json.loads(images.memo_path.read_text())["ink.png"][:2]}))
    assert (
        ImageFiles(tmp_path, images.paths, upright=True).digests() == expected != [plain_digest(tmp_path / "ink.png")]
    )


def test_a_plug_ins_deep_and_transparent_images_are_read_as_files_are(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom PIL import Image\n"
        "RAMP = np.arange(256).reshape(16, 16)\n"
        "class Mine:\n"
        "    def read(self, root):\n"
        "        return [(Image.fromarray((RAMP * 16).astype('u2')), 'a'), (np.zeros((4, 4, 4), 'u1'), 'b')]\n"
        "    def read_test(self, root):\n"
        "        return [(Image.fromarray(RAMP.astype('u2')), 'a')]\n"
    )
    run = run_on(f"{tmp_path}/mine.py:Mine", tmp_path)
    assert np.array_equal(grey(read_pool(run).images), RAMP)
    assert (grey(read_pool(run).images, 1) == 128).all()
    assert np.array_equal(grey(read_test_pool(run).images), RAMP // 16)


@pytest.mark.parametrize(("name", "form"), [("IMG.HEIC", "HEIF"), ("scan.jp2", "JPEG2000"), ("scan", "JPEG2000")])
def test_heic_and_jpeg_2000_are_images(tmp_path, name, form):
    Image.new("RGB", (64, 48), (200, 100, 50)).save(image_tree(tmp_path, 2, 1) / "class1" / name, form)
    images = Folder().read(tmp_path).images
    assert len(images.digests()) == 3
    assert images.open(2).getpixel((3, 3)) == pytest.approx((200, 100, 50), abs=4)


@pytest.mark.parametrize("name", ["photo.tif", "photo.heic"])
def test_a_format_that_turns_itself_upright_is_turned_once(tmp_path, name):
    exif, pixels = Image.Exif(), np.zeros((32, 64, 3), dtype=np.uint8)
    exif[0x0112], pixels[:16, :32] = 6, 255
    Image.fromarray(pixels).save(tmp_path / name, exif=exif.tobytes())
    assert np.array_equal(grey(ImageFiles(tmp_path, [name], upright=True)) > 128, np.rot90(pixels[..., 0], -1) > 128)


def test_a_sliver_is_cut_without_being_resized_whole(tmp_path):
    line = np.arange(20_000).reshape(1, -1) // 80
    images = files(tmp_path, {"line.png": line.astype("u1")})
    tracemalloc.start()
    first, last = squares(images.open(0), 56, [(0, 0), (0, 0.99999)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert (first.shape, first.max(), last.min()) == ((56, 56, 3), 0, 249)
    assert images.digests()[0].endswith(" sliver")
    assert ImageArray([line.astype("u1")]).digests()[0].endswith(" sliver")


@given(st.integers(1, 4), st.integers(101, 130), st.floats(0, 0.999), st.booleans())
def test_a_slivers_square_is_that_of_the_whole_but_for_rounding(short, ratio, place, is_tall):
    shape = (short * ratio, short)[:: 1 if is_tall else -1]
    image = Image.fromarray(np.random.default_rng(0).integers(64, 192, (*shape, 3), dtype=np.uint8))
    whole = np.asarray(image.resize([16 * side // short for side in image.size], Image.Resampling.BICUBIC))
    top, left = (int(place * (side - 13)) for side in whole.shape[:2])
    (square,) = squares(image, 14, [(place, place)])
    assert np.abs(square.astype(int) - whole[top : top + 14, left : left + 14]).max() <= 2


def test_a_vast_jpeg_is_decoded_smaller_and_one_beyond_the_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_REDUCED_OVER", 128 * 128)
    monkeypatch.setattr(decoding, "_REDUCED_SIDE", 32)
    images = files(tmp_path, {"usual.jpg": Image.new("RGB", (128, 128)), "vast.jpg": Image.new("RGB", (256, 128))})
    assert [images.open(index).size for index in (0, 1)] == [(128, 128), (64, 32)]
    assert images.digests() == [plain_digest(tmp_path / "usual.jpg"), plain_digest(tmp_path / "vast.jpg") + " reduced"]
    (tmp_path / "slide.pgm").write_bytes(b"P5 30000 30000 255\n")
    with pytest.raises(InputError, match=r"slide.pgm: it has over 400 megapixels"):
        ImageFiles(tmp_path, ["slide.pgm"]).digests()


@pytest.mark.filterwarnings("error")
def test_a_phones_200_megapixels_are_within_the_limit():
    content = io.BytesIO()
    Image.new("RGB", (8, 8)).save(content, "JPEG")
    header = content.getvalue().replace(b"\x08\x00\x08\x00\x08\x03", b"\x08\x2f\xd0\x3f\xc0\x03")  # 16,320 × 12,240
    assert decoding.opened(header).size == (2040, 1530)
