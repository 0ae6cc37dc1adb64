"""What is installed, and what comes with it."""

import ast
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML

from tests.cluster.services import BIN
from tests.manual import ROOT
from tests.programs import program

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SHRUNK = ["backbone.name=test_vit", "backbone.weights=random", "backbone.image_size=32", "dataset.max_per_class=15"]


@pytest.mark.slow
def test_the_wheel_has_every_file_and_runs_the_quickstart_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {re.sub(r".*\.dist-info/licenses/|^harness/(?=recipes/)", "", name) for name in wheel.namelist()}
    files = [
        path for folder in ("harness", "recipes") for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc"
    ]
    assert packed >= {path.relative_to(ROOT).as_posix() for path in files} | {
        "harness/py.typed",
        "LICENSE",
        "NOTICE.md",
    }
    code = "import harness.cli; assert '/site/harness' in harness.__file__; harness.cli.main()"
    command = [sys.executable, "-c", code, "run", "quickstart", *SHRUNK, "train.epochs=1", "report.figures=[forest]"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "reports/quickstart/index.html").is_file()


@pytest.mark.slow
def test_it_installs_from_a_git_address(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    options = ["--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *options, f"git+{ROOT.as_uri()}"], check=True)
    command, environment = [tmp_path / "site/bin/bia", "plan", "quickstart"], os.environ | {"PYTHONPATH": "site"}
    assert "quickstart: 6 runs" in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert (tmp_path / "site/harness/recipes/quickstart.yaml").is_file()


def test_every_library_that_is_imported_is_a_dependency():
    statements = [one for path in (ROOT / "harness").rglob("*.py") for one in ast.walk(ast.parse(path.read_bytes()))]
    modules = {one.module for one in statements if isinstance(one, ast.ImportFrom)}
    modules |= {alias.name for one in statements if isinstance(one, ast.Import) for alias in one.names}
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"harness", "pydantic_core"}
    extras = [line for name, lines in PROJECT["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + extras}
    owners = packages_distributions()
    assert [name for name in libraries if declared.isdisjoint(map(canonicalize_name, owners[name]))] == []


def test_the_constraints_pin_every_dependency_within_its_bounds():
    pins = re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(encoding="utf-8"), re.MULTILINE)
    pinned = {canonicalize_name(name): number for name, number in pins}
    lines = PROJECT["dependencies"] + [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    wanted = [one for one in map(Requirement, lines) if one.name != PROJECT["name"]]
    assert [one.name for one in wanted if pinned[canonicalize_name(one.name)] not in one.specifier] == []


def test_each_extras_bound_is_the_version_that_is_tested():
    """`make test-lowest` leaves the extras out."""
    pins = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    extras = [line for name, lines in PROJECT["optional-dependencies"].items() if name != "dev" for line in lines]
    assert [line for line in extras if re.sub(r"(\[.*\])?>=", "==", line) not in pins] == []


def test_the_citation_is_of_this_version(bia_output):
    citation = YAML(typ="safe").load(ROOT / "CITATION.cff")
    assert (citation["version"], citation["license"]) == (PROJECT["version"], PROJECT["license"])
    assert bia_output("--version") == [f"bia-harness {version('bia-harness')}"]


def test_the_workflow_is_valid_and_calls_the_same_checks():
    workflow = ROOT / ".github/workflows/checks.yml"
    subprocess.run([program("actionlint"), workflow], check=True)
    assert YAML(typ="safe").load(workflow)["jobs"]["checks"]["steps"][-1] == {"run": ".ci/run"}


@pytest.fixture
def bia_output(tmp_path):
    def lines(*arguments, **variables):
        command = [BIN / "bia", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True).splitlines()

    return lines


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("bia disc", ["discover"]),
        ("bia run qu", ["quail.yaml", "quickstart-search", "quickstart"]),
        ("bia plan paper/rapl-s", ["paper/rapl-splits", "paper/rapl-supervised"]),
        ("bia run quickstart train.ep", ["train.epochs"]),
        ("bia run quickstart --max", ["--max-cohort"]),
    ],
)
def test_the_shell_completes_commands_recipes_keys_and_options(typed, offered, bia_output, tmp_path):
    (tmp_path / "quail.yaml").touch()
    assert bia_output(_BIA_COMPLETE="complete_bash", COMP_WORDS=typed, COMP_CWORD=str(typed.count(" "))) == offered
