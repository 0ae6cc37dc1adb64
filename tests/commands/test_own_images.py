"""`bia discover`, `bia predict` and `bia export`."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import harness
from harness.discovery import backbone_choice, trial
from harness.discovery.request import Request
from harness.execution.resources import Resources
from harness.runtime.devices import Machine
from harness.scoring.groups import Groups
from harness.store.history import History
from harness.store.store import Store
from harness.training.view_feed import Feed
from tests.tiny import RESNET, image_tree, method, train

SMALL = ("backbone.name=test_vit", "backbone.weights=vit.pt", "backbone.image_size=32", "method.hidden_dim=32")
SMALL += ("train.epochs=2",)
DISCOVER = ("discover", "--labelled", "labelled", "--unlabelled", "pile", *SMALL)
KNOWN = ["=fox", "new_1"]


@pytest.fixture
def images(project):
    """Four colours. The first two have labelled examples, under awkward names; the pile has all four."""
    for source, name in zip(sorted(image_tree(project / "labelled", 2, 6).iterdir()), KNOWN, strict=True):
        source.rename(source.with_name(name))
    image_tree(project / "pile", 4, 12, seed=1), image_tree(project / "later", 4, 2, seed=2)
    # Under timm's own small weights the class token hardly depends on the image.
    torch.manual_seed(0)
    model = timm.create_model("test_vit", img_size=32)
    for parameter in (one for one in model.parameters() if one.ndim == 2):
        torch.nn.init.orthogonal_(parameter)
    torch.save(model.state_dict(), "vit.pt")


def table(source):
    return pd.read_csv(io.StringIO(source) if "\n" in str(source) else source, keep_default_na=False)


def groups_by_colour(assignments):
    return assignments.groupby(assignments.path.str.extract(r"class(\d)")[0]).group.unique().map(list).tolist()


def run_id(done):
    assert done.status == 0, done.err
    return re.search(r"Run: (\w+)", done.out)[1]


def test_discover_sorts_a_pile_and_predict_agrees_without_the_data(images, bia, project):
    (project / "pile/class3/0.png").rename(project / "pile/class3/<b> é.png")
    (project / "pile/.DS_Store").touch(), (project / "pile/notes.txt").write_text("not an image")
    done = bia(*DISCOVER, "--classes", 4)
    run, found = run_id(done), table("discovered/assignments.csv")
    assert (found.columns.tolist(), len(found)) == (["path", "group", "is_new", "confidence", "fits"], 48)
    assert all(Path(path).is_file() for path in found.path)
    old, new = groups_by_colour(found)[:2], groups_by_colour(found)[2:]
    assert (old, sorted(new)) == ([["'=fox"], ["new_1"]], [["new_2"], ["new_3"]])
    assert found.is_new.tolist() == [False] * 24 + [True] * 24
    assert found.confidence.between(0.25, 1).all()
    page = Path("discovered/index.html").read_text(encoding="utf-8")
    assert (page.count("<img "), "<b>" in page, "&lt;b&gt; é.png" in page) == (60, False, True)
    assert "no accuracy can be given" in " ".join(done.out.split())
    assert not [name for name in Store("runs").records()[0].events()[-1]["metrics"] if "acc" in name or "error" in name]

    again = bia(*DISCOVER, "--classes", 4)
    assert (run_id(again), "Nothing to train" in again.err) == (run, True)
    shutil.rmtree("labelled")
    pd.testing.assert_frame_equal(table(bia("predict", run, "pile").out), found, atol=1e-3)
    assert bia("predict", run, "later", "--out", "later.csv").status == 0
    assert groups_by_colour(table("later.csv")) == groups_by_colour(found)


@pytest.mark.slow
@pytest.mark.parametrize("method_named", [["--train", "auto"], ["method=sptnet"], ["method=kmeans"]])
def test_the_number_of_classes_is_estimated_with_a_range(method_named, images, bia):
    done = bia(*(word for word in DISCOVER if "hidden_dim" not in word), *method_named)
    assert harness.load(run_id(done)).model.trained.task.classes == 4
    assert "The number of classes, 4, is an estimate" in " ".join(done.out.split())
    first_stage = History.of(min(Store("runs").records(), key=lambda record: record.description["created"]))
    assert 2 < first_stage.notes["plausible_k"]["least"] <= 4 <= first_stage.notes["plausible_k"]["most"] < 8


def test_a_pile_too_small_to_count_its_classes_says_that_there_may_be_more(images, bia):
    done = bia(*DISCOVER, "--unlabelled", "later", "--train", "never")
    assert "3, is an estimate. There may well be more" in " ".join(done.out.split())
    assert "leaves method.hidden_dim and train.epochs unused" in done.err


def test_a_table_may_label_some_images_of_the_pile_itself(images, bia):
    rows = [f"pile/class{kind}/{n}.png;{['red', 'owl'][kind] * (n < 4)}" for kind in (0, 1) for n in range(12)]
    Path("labels.csv").write_text("\r\n".join(["File;Class", *rows, "pile/class3/0.png;owl"]), encoding="utf-16")
    done = bia("discover", "--labelled", "labels.csv", "--unlabelled", "pile", *SMALL, "--classes", 4)
    assert "Of 39 unlabelled images" in done.out, done.err
    found = table("discovered/assignments.csv").set_index("path")
    assert len(found) == 48
    assert found.loc["pile/class3/0.png"].tolist() == ["owl", False, 1.0, True]


def test_an_untidy_folder_loses_nothing(images, bia, project):
    """The pile lies among the classes, and has a copy of a labelled image, a Latin-1 name, cut-outs and a RAW file."""
    pile = Path(shutil.move("pile", "labelled/unsorted"))
    shutil.copy("labelled/new_1/0.png", pile / "copy.png"), (pile / "photo.CR2").write_bytes(b"raw")
    (pile / "class2/0.png").rename(pile / os.fsdecode(b"caf\xe9.png"))
    Path("labelled/=fox").rename(os.fsdecode(b"labelled/f\xf6x"))
    arguments = ("discover", "--labelled", "labelled", "--unlabelled", pile, *SMALL, "--classes", 4)
    done = bia(*arguments)
    run, written = run_id(done), Path("discovered/assignments.csv").read_bytes()
    assert done.err.count("1 .cr2") == 1
    assert (written.count(b"\n"), b"/caf\xe9.png," in written, b",f\xf6x," in written) == (50, True, True)
    assert b"/copy.png,new_1,False,1.0" in written
    assert bia("predict", run, pile, "--out", "again.csv").status == 0

    Path("discovered/assignments.csv").write_bytes(written.replace(b"new_2", b"badger"))
    assert "kept as assignments-kept-1.csv" in bia(*arguments).err
    assert b"badger" in Path("discovered/assignments-kept-1.csv").read_bytes()
    assert "kept" not in bia(*arguments).err

    cut_outs = [Image.new("RGBA", (36, 36), (0, 0, 0, alpha)) for alpha in (0, 255)]
    found = harness.load(run).predict([*cut_outs, Image.new("RGB", (36, 36), "grey")]).confidence
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--labelled", "nowhere"], "--labelled: nowhere does not exist"),
        (["--unlabelled", "tiny.yaml"], "is no folder"),
        (["--unlabelled", "empty"], "holds no images"),
        (["--unlabelled", "labelled"], "none is left to sort"),
        (["--unlabelled", "broken"], "cannot read the image"),
        (["--labelled", "pile/class0"], "a folder of images for each class"),
        (["--classes", 1], "It counts the 2 labelled classes too"),
        (["train.epoch=1"], "Did you mean 'epochs'?"),
        (["dataset.task=ncd"], "needs ground truth"),
        (["seeds=[0, 1]"], "trains one run"),
        (["dataset.unlabelled=later"], "named by --unlabelled alone"),
        (["--out", "tiny.yaml"], "cannot write"),
        (["--train", "never", "method=simgcd"], "is never, but SimGCD must train"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, images, bia):
    Path("empty").mkdir(), Path("broken").mkdir(), Path("broken/x.jpg").write_text("<html>")
    done = bia(*DISCOVER, *arguments)
    assert (done.status, message in done.err, "Traceback" in done.err) == (2, True, False), done.err
    assert {"runs", "discovered"}.isdisjoint(path.name for path in Path().iterdir())


def test_a_run_that_diverges_gives_status_1_and_no_assignments(images, bia):
    done = bia(*DISCOVER, "--classes", 4, "train.lr=1e30")
    assert (done.status, "diverged" in done.err, Path("discovered").exists()) == (1, True, False)


def trained_methods():
    return sorted(one.description["settings"]["method.name"] for one in Store("runs").records())


@pytest.mark.parametrize(
    ("frozen", "trained", "gains", "words"),
    [
        (16, None, False, "nothing was trained"),
        (15, 20, True, "a trained model 20, so the trained model is used"),
        (10, 14, False, "no clear gain"),
        (10, 5, False, "no clear gain"),
    ],
)
def test_training_must_gain_by_a_sign_test_and_is_not_tried_where_it_cannot(frozen, trained, gains, words):
    verdict, why = trial.judge(np.arange(20) < frozen, lambda: np.arange(20) < trained)
    assert (verdict, words in why) == (gains, True)


@pytest.mark.slow
@pytest.mark.parametrize("gains", [False, True])
def test_the_frozen_answer_comes_first_and_stays_unless_training_gains(gains, images, bia, monkeypatch):
    def judge(frozen, try_training):
        assert groups_by_colour(table("discovered/assignments.csv"))[:2] == [["'=fox"], ["new_1"]]
        assert (frozen.tolist(), len(try_training())) == ([True] * 9, 9)
        return gains, "Judged."

    monkeypatch.setattr(trial, "judge", judge)
    done = bia(*DISCOVER, "--classes", 4, "--train", "auto")
    assert harness.load(run_id(done)).settings["method.name"] == ("cms" if gains else "spectral")
    assert trained_methods() == ["cms"] * (1 + gains) + ["spectral"] * 2


def test_only_new_images_go_through_the_backbone(images, bia, monkeypatch):
    computed, rows_to_store = [], Feed._rows_to_store

    def counting(self, indices, *arguments):
        computed.append(len(indices))
        return rows_to_store(self, indices, *arguments)

    monkeypatch.setenv("BIA_CACHE", "cache"), monkeypatch.setattr(Feed, "_rows_to_store", counting)
    arguments = (*DISCOVER, "--train", "never")
    first = run_id(bia(*arguments, "--classes", 4))
    assert run_id(bia(*arguments, "--classes", 5)) != first
    shutil.move("pile", "moved"), shutil.move("labelled", "moved-too")
    moved = (*arguments, "--classes", 4, "--unlabelled", "moved", "--labelled", "moved-too")
    assert (run_id(bia(*moved)), harness.load(first).features.shape, computed) == (first, (60, 64), [60])
    shutil.move("later", "moved")
    assert run_id(bia(*moved)) != first
    assert (computed, trained_methods()) == ([60, 8], ["spectral"] * 3)


def test_the_backbone_suits_the_machine_unless_another_has_the_features(images, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", "cache")
    request = Request(Path("labelled"), Path("pile"), 4, [*SMALL[:3]])
    run, resources = request.frozen_recipe().runs[0], Resources(Machine.choose("cpu", 0))
    runs = {"strong": replace(run, settings=run.settings | {"backbone.image_size": 48}), "quick": run}
    monkeypatch.setattr(backbone_choice, "BACKBONES", tuple(runs))

    def chosen(limit, device="cpu"):
        monkeypatch.setattr(backbone_choice, "_IMAGES_FOR_A_CORE", limit)
        return backbone_choice.affordable(runs, resources.split(run).training.images, torch.device(device))

    assert (chosen(60), chosen(59), chosen(59, "cuda")) == ("strong", "quick", "strong")
    resources.feed(run).evaluation_cache_makers()
    assert chosen(60) == "quick"


def test_an_image_that_fits_no_group_is_pointed_out(images, bia):
    stripes = np.zeros((36, 36, 3), np.uint8)
    stripes[:, ::2] = 255
    for folder in ("pile", "later"):
        Image.fromarray(stripes).save(f"{folder}/stripes.png")
    done = bia(*DISCOVER, "--classes", 4, "--train", "never")
    assert "No group is a good fit for" in " ".join(done.out.split())
    assert "Far from every group" in Path("discovered/index.html").read_text()
    for found in (table("discovered/assignments.csv"), table(bia("predict", run_id(done), "later").out)):
        is_stray = found.path.str.endswith("stripes.png")
        assert (found.fits[is_stray].tolist(), found.fits[~is_stray].mean() > 0.8) == ([False], True)


def test_a_first_releases_groups_and_assignments_lack_the_fit_and_still_serve(images, bia):
    (result,) = train("runs", {"dataset": {"name": "folder", "root": "pile"}, "method": "kmeans"})
    path = Store("runs").record(result.run_id).groups
    torch.save({key: torch.load(path)[key] for key in ("names", "is_new", "centres")}, path)
    Path("out.csv").write_text("path,group,is_new,confidence\n")
    assert bia("predict", result.run_id, "later", "--out", "out.csv").status == 0
    assert (set(table("out.csv").fits), table("out.csv").group.nunique()) == ({""}, 4)


def test_a_recipe_on_such_data_reports_no_accuracy(images, bia):
    dataset = {"name": "partly_labelled", "root": "labelled", "unlabelled": "pile", "total_classes": 4}
    results = harness.run("tiny.yaml", {"dataset": dataset, "train.batch_size": 8, "report.figures": ["training"]})
    assert (set(results.status), results.acc_all.notna().any()) == ({"finished"}, False)
    assert "no ground truth" in results.protocol[0]
    assert "no ground truth" in bia("report", "tiny.yaml", f"dataset={json.dumps(dataset)}", "train.batch_size=8").out


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        {"method": method("simgcd")},
        {"method": method("cms")},
        {"method": method("sptnet")},
        RESNET | {"method": method("rapl"), "dataset.task": "ncd"},
        {"method": method("uno"), "dataset.task": "ncd"},
    ],
    ids=lambda overrides: overrides["method"]["name"],
)
def test_any_run_predicts_and_an_older_one_gives_the_same_from_its_data(overrides, images):
    data = {"dataset": {"name": "folder", "root": "pile"}, "train.batch_size": 8}
    result, files = train("runs", data | overrides)[-1], sorted(Path("later").glob("*/*"))
    found = harness.load(result.run_id).predict(files)
    assert found.is_new.tolist() == [name not in ("class0", "class1") for name in found.group]
    assert set(found.group) <= {"class0", "class1", "new_1", "new_2"}
    Store("runs").record(result.run_id).groups.unlink()
    pd.testing.assert_frame_equal(harness.load(result.run_id).predict(map(Image.open, files)), found, atol=1e-3)


@pytest.mark.slow
def test_a_saved_model_works_in_mlflow_without_the_store_the_data_or_the_weights(images, bia, project):
    run = run_id(bia(*DISCOVER, "--classes", 4))
    expected = table(bia("predict", run, "later").out)
    assert bia("export", run, "model").status == 0
    assert "already there" in bia("export", run, "model").err
    assert not [path for path in Path("model").rglob("*.json") if str(project) in path.read_text()]
    for gone in ("runs", "labelled", "pile"):
        shutil.rmtree(gone)
    Path("vit.pt").unlink()
    shutil.move("model", "moved")
    pd.testing.assert_frame_equal(table(bia("predict", "moved", "later").out), expected)
    code = """if True:
        import json, sys, mlflow.pyfunc, pandas as pd
        model = mlflow.pyfunc.load_model("moved")
        frames = [pd.DataFrame(given, index=range(9, 1, -1)) for given in json.load(sys.stdin)]
        print(json.dumps([frame.join(model.predict(frame)).group.tolist() for frame in frames]))"""
    encoded = [base64.b64encode(Path(path).read_bytes()).decode() for path in expected.path]
    given = json.dumps([{"path": expected.path.tolist()}, {"image": encoded}])
    answer = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr
    assert json.loads(answer.stdout) == [expected.group.str.removeprefix("'").tolist()] * 2


def test_predict_names_what_it_cannot_do_and_overwrites_no_other_file(images, bia):
    (result,) = train("runs")
    Path("later/broken.png").write_text("<html>"), Path("list.csv").write_text("path,group,is_new,confidence,notes\n")
    for arguments, message in (
        (["unknown", "pile"], "has no run unknown"),
        ([result.run_id, "nowhere"], "nowhere does not exist"),
        ([result.run_id, "later"], "cannot read the image"),
        ([result.run_id, "pile", "--out", "tiny.yaml"], "is not a list of assignments"),
        ([result.run_id, "pile", "--out", "list.csv"], "is not a list of assignments"),
    ):
        done = bia("predict", *arguments)
        assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.slow
@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("name", ["cms", "simgcd"])
def test_renamed_classes_are_renamed_everywhere_without_training(name, is_older, images, bia):
    arguments = (*DISCOVER, "--classes", 4, f"method={name}")
    run, before = run_id(bia(*arguments)), table("discovered/assignments.csv")
    if is_older:
        (record,) = Store("runs").records()
        torch.save({key: value for key, value in torch.load(record.groups).items() if key != "known"}, record.groups)
    Path("labelled/=fox").rename("labelled/fox"), Path("labelled/new_1").rename("labelled/owl")
    done = bia(*arguments)
    assert (run_id(done), "Nothing to train" in done.err, "No cluster" in done.err) == (run, True, False)
    expected = before.group.map({"'=fox": "fox", "new_1": "owl", "new_2": "new_1", "new_3": "new_2"}).tolist()
    assert table("discovered/assignments.csv").group.tolist() == expected
    assert bia("export", run, "model").status == 0
    assert [table(bia("predict", one, "pile").out).group.tolist() for one in (run, "model")] == [expected] * 2


def test_renamed_files_keep_their_own_predictions(images, bia):
    def clusters(run):
        return dict(zip((Path(name).read_bytes() for name in run.images.name), run.predictions, strict=True))

    run = run_id(bia(*DISCOVER, "--classes", 4))
    before = clusters(harness.load(run))
    Path("pile/class0").rename("pile/class9")
    assert run_id(bia(*DISCOVER, "--classes", 4)) == run
    assert clusters(harness.load(run)) == before
    assert groups_by_colour(table("discovered/assignments.csv"))[-1] == ["'=fox"]


def test_an_images_group_does_not_depend_on_its_company_even_where_centres_are_close(images):
    (result,) = train("runs", {"dataset": {"name": "folder", "root": "pile"}, "method": "kmeans"})
    run, files = harness.load(result.run_id), sorted(Path("pile").glob("*/*"))
    together = run.predict(files)
    assert together.equals(pd.concat([run.predict(file) for file in files], ignore_index=True))
    features = 1 + 1e-4 * torch.randn(40, 64, generator=torch.Generator().manual_seed(0))
    close = Groups([*"abcd"], [True] * 4, torch.nn.functional.normalize(features[:4], dim=1))
    exact = torch.cdist(run.model.trained.embed(features).double(), close.centres.double()).argmin(1)
    assert close.choose(run.model.trained, features)[0].tolist() == exact.tolist()
