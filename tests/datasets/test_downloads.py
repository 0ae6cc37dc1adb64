import hashlib
import io
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from torchvision import datasets
from typer.testing import CliRunner

from harness.cli.data import app
from harness.data.downloading import download_data
from harness.errors import InputError
from harness.recipe.components import built_in
from harness.utils import progress
from tests.datasets import trees
from tests.datasets.reading import pool_of

DOWNLOADS = {name: getattr(component.load(), "downloads", ()) for name, component in built_in("dataset").items()}
FETCHED = [name for name, downloads in DOWNLOADS.items() if downloads]


class Site(HTTPServer):
    """Serves `files` on loopback, leaving off the last `cut` bytes of each. It sends `most` at a time."""

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.asked, self.cut, self.monkeypatch = {}, [], 0, monkeypatch
        self.most, self.sent, self.takes_ranges, self.errors = None, 0, True, []

    def offer(self, name, content_of):
        """Point the data set's downloads here. `content_of` is given the name that a download must make."""
        downloads = []
        for url, _, made in DOWNLOADS[name]:
            path = f"/{url.rpartition('/')[2]}"
            self.files[path] = content = content_of(made)
            checksum = hashlib.md5(content).hexdigest()
            downloads.append((f"http://127.0.0.1:{self.server_port}{path}", checksum, made))
        self.monkeypatch.setattr(built_in("dataset")[name].load(), "downloads", downloads)

    def offer_tree(self, name, source):
        getattr(trees, name)(source, trees.cycling(4))
        self.offer(
            name, lambda made: packed(source / made) if (source / made).is_dir() else (source / made).read_bytes()
        )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (content := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.takes_ranges
        if self.server.errors or (start and start >= len(content)):
            self.send_error(self.server.errors.pop() if self.server.errors else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        part = content[start : len(content) - self.server.cut][: self.server.most]
        self.server.sent += len(part)
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def site(monkeypatch):
    """No test here can reach the real addresses: they are all replaced first."""
    assert {"aircraft", "cifar10", "cifar100", "cub", "fashion_mnist", "pets"} <= {*FETCHED}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("harness.data.downloading._PAUSES_SECONDS", (0, 0, 0))
    with Site(monkeypatch) as server:
        for name in FETCHED:
            server.offer(name, lambda made: b"")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def packed(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for entry in entries:
            archive.addfile(entry) if isinstance(entry, tarfile.TarInfo) else archive.add(entry, entry.name)
    return buffer.getvalue()


def test_the_addresses_and_checksums_are_torchvisions():
    def listed(name):
        return [(url, md5) for url, md5, _ in DOWNLOADS[name]]

    fashion = datasets.FashionMNIST
    assert listed("cifar10") == [(datasets.CIFAR10.url, datasets.CIFAR10.tgz_md5)]
    assert listed("cifar100") == [(datasets.CIFAR100.url, datasets.CIFAR100.tgz_md5)]
    assert listed("fashion_mnist") == [(fashion.mirrors[0] + file, md5) for file, md5 in fashion.resources]
    assert listed("pets") == list(datasets.OxfordIIITPet._RESOURCES)
    assert listed("aircraft") == [(datasets.FGVCAircraft._URL, "d4acdd33327262359767eeaa97a4f732")]


@pytest.mark.parametrize("name", FETCHED)
def test_a_download_can_be_read_shows_progress_and_is_not_repeated(tmp_path, site, name):
    site.offer_tree(name, tmp_path / "site/files")
    done = []

    @contextmanager
    def display(description, total):
        yield done.append if description.startswith("Downloading") else lambda units: None

    with progress.shown_on(display):
        said = download_data(name, tmp_path / "data")
    assert said.startswith("Fetched")
    assert sum(done) == sum(len(site.files[path]) for path in site.asked) > 0
    assert len(pool_of(name, tmp_path / "data").images.digests()) == 8
    assert {path.name for path in (tmp_path / "data").iterdir()} == {made for _, _, made in DOWNLOADS[name]}
    assert "Nothing was fetched" in download_data(name, tmp_path / "data")
    assert len(site.asked) == len(DOWNLOADS[name])


def test_only_what_is_missing_is_fetched(tmp_path, site):
    site.offer_tree("pets", tmp_path / "site/files")
    trees.write_image(tmp_path / "pets/images/Abyssinian_1.jpg")
    download_data("pets", tmp_path / "pets")
    assert site.asked == ["/annotations.tar.gz"]


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("cub", lambda site: site.files.update({"/CUB_200_2011.tgz": b"other"}), "has the MD5 .*, not "),
        ("cub", lambda site: site.files.clear(), "cannot fetch .*404"),
        ("aircraft", lambda site: site.offer("aircraft", lambda made: b"<html>Log in</html>"), "not an archive"),
        ("aircraft", lambda site: site.offer("aircraft", lambda made: packed()), "does not hold fgvc-aircraft-2013b"),
    ],
)
def test_a_failed_download_leaves_nothing(tmp_path, site, name, spoil, message):
    site.offer_tree(name, tmp_path / "site/files")
    spoil(site)
    with pytest.raises(InputError, match=message):
        download_data(name, tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_a_download_goes_on_after_each_break_and_a_busy_server(tmp_path, site):
    site.offer_tree("cub", tmp_path / "site/files")
    size = len(site.files["/CUB_200_2011.tgz"])
    site.most, site.errors = size // 10, [503, 429]
    download_data("cub", tmp_path / "data")
    assert site.sent == size
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["CUB_200_2011"]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_the_next_command_takes_up_a_download_that_was_given_up(tmp_path, site, takes_ranges):
    site.offer_tree("cub", tmp_path / "site/files")
    site.cut, site.takes_ranges = 5, takes_ranges
    with pytest.raises(InputError, match=r"(?s)the connection ended after.*goes on from where"):
        download_data("cub", tmp_path / "data")
    assert len(site.asked) == 4
    site.cut = site.sent = 0
    download_data("cub", tmp_path / "data")
    assert site.sent == (5 if takes_ranges else len(site.files["/CUB_200_2011.tgz"]))
    assert len(pool_of("cub", tmp_path / "data").images.digests()) == 8


def test_a_whole_file_that_was_never_unpacked_is_not_fetched_again(tmp_path, site):
    site.offer_tree("cub", tmp_path / "site/files")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/.CUB_200_2011.tgz.partial").write_bytes(site.files["/CUB_200_2011.tgz"])
    assert download_data("cub", tmp_path / "data").startswith("Fetched")
    assert site.sent == 0


def test_damage_in_the_makers_own_archive_is_noticed(tmp_path, site):
    content = bytearray(packed(trees.aircraft(tmp_path / "site/files", [0, 1]).parent))
    content[-8] ^= 1  # in gzip's own check value, after the last entry
    site.offer("aircraft", lambda made: bytes(content))
    with pytest.raises(InputError, match="damaged"):
        download_data("aircraft", tmp_path / "data")


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ("CUB_200_2011/../../../outside", tarfile.REGTYPE),
        ("{tmp_path}/outside", tarfile.REGTYPE),
        ("CUB_200_2011/link", tarfile.SYMTYPE),
        ("CUB_200_2011/link", tarfile.LNKTYPE),
        ("CUB_200_2011/pipe", tarfile.FIFOTYPE),
    ],
)
def test_an_archive_cannot_write_outside_its_folder(tmp_path, site, entry, kind):
    member = tarfile.TarInfo(entry.format(tmp_path=tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    site.offer("cub", lambda made: packed(member))
    with pytest.raises(InputError, match="is not safe"):
        download_data("cub", tmp_path / "data")
    assert list(tmp_path.rglob("*")) == [tmp_path / "data"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("cars", "jutrera"), ("herbarium19", "its terms"), ("imagenet100", "an account"), ("csv", "nothing to download")],
)
def test_the_other_sets_say_where_they_come_from(name, message):
    with pytest.raises(InputError, match=message):
        download_data(name, None)


def test_the_command_fetches_into_the_data_folder_and_checks(tmp_path, site, monkeypatch):
    trees.fashion_mnist(tmp_path / "site/files", trees.cycling(10))
    site.offer("fashion_mnist", lambda made: (tmp_path / "site/files" / made).read_bytes())
    monkeypatch.setenv("BIA_DATA", str(tmp_path / "data"))
    result = CliRunner().invoke(app, ["download", "Fashion-MNIST"])
    assert result.exit_code == 0
    assert f"into {tmp_path / 'data/fashion_mnist'}" in result.output
    assert "Training images         20    60,000  differs" in result.output
