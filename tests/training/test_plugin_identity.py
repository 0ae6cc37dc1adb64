"""A plug-in's runs are reused exactly while the code and the files that it uses are the same."""

import ast
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.execution.launching import enrol
from harness.execution.remote import carry_out
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.recipe.plugins.importing import forget
from harness.recipe.plugins.sources import syntax_digest
from harness.runtime.devices import Machine
from harness.store.history import History
from harness.store.plugin_notes import refuse_lookalikes
from harness.store.results import read_results
from harness.store.store import Store
from tests.commands.conftest import bia, project  # noqa: F401
from tests.execution.test_plugin_copies import assigned
from tests.tiny import TINY, train

SHORT = {"train.epochs": 1, "dataset.max_per_class": 4}
OURS = ("far_helper", "beside", "first_package", "second_package")
TEMPLATE = """\
import importlib, sys
from pathlib import Path
import torch
HERE = Path(__file__).parent
{opening}

class Constant(torch.nn.Module):
    {attribute}
    def __init__(self, table: str = ""):
        super().__init__()
        self.table = table

    def forward(self, features, context):
        return features.sum() * 0 + {value}
"""


@pytest.fixture(autouse=True)
def own_imports(project, monkeypatch):  # noqa: F811
    monkeypatch.setattr(sys, "path", [str(project / "common"), str(project / "lab"), *sys.path])
    yield
    for name in OURS:
        forget(name)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def plugin(opening="", value="K", attribute="", path="own/reg.py", **settings):
    write(path, TEMPLATE.format(opening=opening, value=value, attribute=attribute))
    name = path.removeprefix("lab/").removesuffix(".py").replace("/", ".") if path.startswith("lab") else path
    return SHORT | {"regularizer": {"name": f"{name}:Constant"} | settings}


def statuses(overrides):
    return [result.status for result in read_results(load_recipe(TINY, overrides).runs, Store("runs"))]


def trained(overrides):
    (result,) = train("runs", overrides)
    assert result.status == "finished", result.message
    return result.curves[1]["loss/Constant"], result.run_id


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "written"),
    [
        ("common/far_helper.py", {"opening": "from far_helper import K"}),
        (
            "up/far_helper.py",
            {"opening": "sys.path.insert(0, str(HERE / '../up'))\nfrom far_helper import K\ndel sys.path[0]"},
        ),
        (
            "common/second_package/maths.py",
            {"opening": "from second_package.maths import K", "path": "lab/first_package/reg.py"},
        ),
        ("lab/first_package/__init__.py", {"opening": "from . import K", "path": "lab/first_package/reg.py"}),
        ("own/beside.py", {"opening": "K = importlib.import_module('beside').K"}),
        ("own/beside.py", {"value": "importlib.import_module('bes' + 'ide').K"}),
        ("own/k.txt", {"opening": "K = int((HERE / 'k.txt').read_text()[4:])"}),
        ("own/k.txt", {"value": "int((HERE / 'k.txt').read_text()[4:])"}),
        ("k.txt", {"value": "int(Path(self.table).read_text()[4:])", "table": "k.txt"}),
    ],
)
def test_a_change_in_what_it_uses_retrains_and_undoing_it_finds_the_first_run(file, written):
    write(file, "K = 1")
    overrides = plugin(**written)
    first = trained(overrides)
    assert (first[0], trained(overrides)) == (1, first)
    write(file, "K = 5")
    assert statuses(overrides) == ["stale"]
    assert trained(overrides)[0] == 5
    write(file, "K = 1")
    assert (statuses(overrides), trained(overrides)) == (["finished"], first)


def test_a_file_that_it_writes_or_that_another_run_names_does_not_count():
    write("a.txt", "1"), write("b.txt", "2"), write("own/calls.txt", "")
    counting = "(HERE / 'calls.txt').write_text((HERE / 'calls.txt').read_text() + '.')"
    overrides = plugin(value=f"int(Path(self.table).read_text()) + 0 * {counting}")
    overrides |= {"grid": {"regularizer.table": ["a.txt", "b.txt"]}}
    train("runs", overrides)
    write("own/calls.txt", ""), write("b.txt", "3")
    assert statuses(overrides) == ["finished", "stale"]


def test_another_plugin_of_its_package_does_not_count():
    write("lab/first_package/__init__.py", "from . import other, reg"), write("lab/first_package/other.py", "K = 1")
    overrides = plugin(value="1", path="lab/first_package/reg.py")
    trained(overrides)
    write("lab/first_package/other.py", "K = 2")
    assert statuses(overrides) == ["finished"]


def test_a_worker_has_a_copy_of_a_helper_from_elsewhere():
    write("common/far_helper.py", "K = 1")
    assignment = assigned(Path("runs"), plugin("from far_helper import K"))
    write("common/far_helper.py", "K = 5"), forget("far_helper")
    assert carry_out(assignment)
    assert History.of(Store("runs").records()[0]).last("epoch")["metrics"]["loss/Constant"] == 1


def test_comments_do_not_count_and_a_revision_alone_decides():
    def key(**written):
        return load_recipe(TINY, plugin(**written)).runs[0].key

    assert key(value="1") == key(value="(\n1)  # one", attribute="'''Its docstring.'''") != key(value="1.0")
    declared = key(value="1", attribute="revision = 1")
    assert declared == key(value="2", attribute="revision = 1") != key(value="1", attribute="revision = 2")
    names = [plugin(value=n, attribute="revision = 1", path=f"{n}/reg.py")["regularizer"] for n in "12"]
    with pytest.raises(InputError, match="same class name"):
        refuse_lookalikes(load_recipe(TINY, {"grid.regularizer": names}).runs)


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "0", "0.0", "False", "None", "''", "b''", "'a'", "[]", "..."]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "f({}, {})", "f({}, k={})", "x[{}:{}]", "x[{}::{}]", "[{}, {}]"]),
        inner,
        inner,
    ),
    max_leaves=3,
)


@given(EXPRESSIONS, EXPRESSIONS)
def test_two_sources_have_one_digest_exactly_if_python_parses_them_alike(first, second):
    same = ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    assert (syntax_digest(f"y = {first}") == syntax_digest(f"# note\ny=(\n{second}\n)\n")) == same


def test_the_digest_of_a_source_never_changes():
    assert syntax_digest("class A(B):\n def f(self, x=None): return f'{x!r:>3}', -1.0, u'é'")[:8] == "e952f7ce"


@pytest.mark.parametrize("comment", ["", "# Why.\n"])
def test_an_older_stores_runs_are_found_until_a_helper_changes(comment, caplog, archived_random_weights):
    """The archive has a project as it was left by the version whose keys held a digest of the text, less weights."""
    zipfile.ZipFile(Path(__file__).with_name("older_store.zip")).extractall()
    for name in ("pull.py", "beside.py", "mine.py"):
        write(name, comment + Path(name).read_text())
    store = Store("runs")
    held = {record.run_id: record for record in store.records()}

    def found():
        return [(one.status, one.run_id in held) for one in read_results(load_recipe("r.yaml").runs, store)]

    assert found() == [("finished", True)] * 2
    assert {*enrol(load_recipe("r.yaml"), store, Resources(Machine.choose("cpu"))).values()} == {*held.values()}
    assert "far_helper.py when it trained Pull" in caplog.text
    shutil.rmtree(next(Path("runs/plugins").glob("?" * 16)))
    write("pull.py", f"# More.\n{Path('pull.py').read_text()}")
    assert found() == [("finished", True)] * 2
    write("common/far_helper.py", "STRENGTH = 4")
    assert found() == [("finished", True), ("stale", True)]


def test_a_worker_trains_further_runs_of_a_plugin_that_an_older_store_knows(archived_random_weights):
    zipfile.ZipFile(Path(__file__).with_name("older_store.zip")).extractall()
    assert carry_out(assigned(Path("runs"), SHORT | {"regularizer": "pull.py:Pull"}))
    assert [History.of(record).status() for record in Store("runs").records()] == ["finished"] * 3


def test_a_report_shows_stale_runs_only_when_asked_and_marks_them(bia):  # noqa: F811
    plugin(value="1")
    given = ["seeds=[0]", "train.epochs=1", "grid.regularizer=[none, own/reg.py:Constant]"]
    accuracy = f"{train('runs', given)[1].metrics['acc_all']}"
    plugin(value="2")
    hidden = bia("report", "tiny.yaml", *given)
    assert "report.stale=true" in hidden.out + hidden.err
    assert Path("reports/tiny/results.csv").read_text().count(accuracy) == 1
    shown = bia("report", "tiny.yaml", *given, "report.stale=true")
    assert "1 stale run are shown" in " ".join((shown.out + shown.err).split())
    stale = Path("reports/tiny/results.csv").read_text().splitlines()[2]
    assert (",stale," in stale, accuracy in stale) == (True, True)
    main = Path("reports/tiny/tables/main.md").read_text()
    assert ("1 seed, 1 stale" in main, "Stale, from code" in main, "have no result" in shown.out) == (True, True, False)
    assert Path("reports/tiny/comparisons.csv").read_text().splitlines()[1].endswith(",True")


def test_an_exit_fails_its_own_runs_or_is_bad_input(bia):  # noqa: F811
    plugin(value="sys.exit(0)")
    grid = "grid.regularizer=[none, own/reg.py:Constant]"
    done = bia("run", "tiny.yaml", "seeds=[0]", "train.epochs=1", grid)
    assert (done.status, "sys.exit(0) was called at" in done.err) == (1, True)
    assert statuses(["train.epochs=1", grid]) == ["finished", "failed"]
    for written in ({"opening": "sys.exit(0)"}, {"attribute": "def __new__(cls): sys.exit(0)"}):
        plugin(**written)
        assert bia("run", "tiny.yaml", grid).status == 2
    write("data.py", "import sys\nclass Data:\n needs_root = False\n def read(self, root): sys.exit(0)")
    assert bia("run", "tiny.yaml", "dataset=data.py:Data").status == 2
