"""What a run records of its data, so that it reads new and moved images as it read its own."""

import numpy as np
import pandas as pd
from PIL import Image

import harness
from harness.recipe import load_recipe
from tests.tiny import image_tree

TINY = {"name": "test_vit", "weights": "random", "image_size": 32}


def test_a_pile_and_new_images_are_scaled_like_the_training_images(project, bia, monkeypatch):
    random = np.random.default_rng(0)
    for folder, top in {"labelled/a": 4096, "labelled/b": 2048, "pile": 256}.items():
        (project / folder).mkdir(parents=True)
        for number in range(4):
            Image.fromarray(random.integers(0, top, (32, 32), dtype="u2")).save(f"{folder}/{number}.png")
    settings = ["method=kmeans", *(f"backbone.{key}={value}" for key, value in TINY.items())]
    bia("discover", "--labelled", "labelled", "--unlabelled", "pile", "--classes", "3", "--out", "out", *settings)
    assert len(pd.read_csv("out/assignments.csv")) == 4
    seen, crops = [], harness.inference.rebuilding.centre_crops
    monkeypatch.setattr(
        "harness.inference.rebuilding.centre_crops", lambda images, size: seen.extend(images) or crops(seen[-1:], size)
    )
    run = harness.load(next(project.glob("runs/records/*")).name)
    for image in ("pile/0.png", Image.open("pile/0.png")):
        run.predict(image)
    assert [np.asarray(image).max() for image in seen] == [15, 15]


def test_a_tables_images_may_move_without_retraining(project):
    files = sorted(image_tree(project / "first", 2, 4).glob("*/*"))
    (project / "labels.csv").write_text(
        "".join(f"{file.parent.name}/{file.name},{file.parent.name}\n" for file in files)
    )

    def recipe(images):
        dataset = {"name": "csv", "root": "labels.csv", "images": images}
        return {"dataset": dataset, "backbone": TINY, "method": "kmeans", "report": {"figures": []}}

    assert len({load_recipe(recipe(images)).runs[0].key for images in ("first", "second", None)}) == 1
    before = harness.run(recipe("first")).run_id[0]
    (project / "first").rename(project / "second")
    assert harness.run(recipe("second")).run_id[0] == before
    assert len(harness.load(before).features) == 8
