"""Folders and archives as people pack them, and the limits on unpacking."""

import io
import stat
import tarfile
import tempfile
import zipfile

import pytest

from edgesmith.errors import ModelError
from edgesmith.formats import archive, load
from tests.support.tflite_builder import Net


def small_model():
    net = Net()
    return net.finish(net.op("RELU", net.input([2]))).to_bytes()


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, content in files.items():
                zipped.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("name", "top"), [("m.zip", ""), ("m.zip", "My Model\\"), ("m.tgz", "./"), ("m.tar", "export/v1/")]
)
@pytest.mark.parametrize("source", ["onnx/external_two_files", "nnef/mnist"])
def test_a_packed_folder_is_the_folder(corpus, tmp_path, source, name, top):
    folder = corpus / "models" / source
    files = {
        top + file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    }
    litter = {"__MACOSX/model.onnx": b"\0\5", f"{top}._graph.nnef": b"\0\5", ".DS_Store": b"\0"}
    packed, plain = load(pack(tmp_path / name, files | litter)), load(folder)
    assert (packed.name, packed.format) == (name, plain.format)
    assert [t.value.tobytes() for t in packed.graph.constants()] == [
        t.value.tobytes() for t in plain.graph.constants()
    ]


@pytest.mark.parametrize("files", [["a/DETECT.TFLITE", "a/labels.txt"], ["model"]])
def test_a_packed_tflite_model(tmp_path, files):
    path = pack(tmp_path / "m.zip", dict(zip(files, [small_model(), b"cat"], strict=False)))
    assert load(path).format == "tflite"


@pytest.mark.parametrize("name", ["m.zip", "m.tgz"])
@pytest.mark.parametrize("member", ["../out", "a/../../out", "..\\out", "{tmp}/out", "C:\\out", "a/C:out"])
def test_no_path_leaves_the_archive(tmp_path, name, member):
    path = pack(tmp_path / name, {"m.tflite": small_model(), member.format(tmp=tmp_path): b"x"})
    with pytest.raises(ModelError, match="points outside"):
        load(path)
    assert not list(tmp_path.rglob("out"))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_in_a_tar_are_refused(tmp_path, kind):
    (tmp_path / "real.tflite").write_bytes(small_model())
    with tarfile.open(tmp_path / "m.tar", "w") as tar:
        info = tarfile.TarInfo("m.tflite")
        info.type, info.linkname = kind, str(tmp_path / "real.tflite")
        tar.addfile(info)
    with pytest.raises(ModelError, match="a link or a device"):
        load(tmp_path / "m.tar")


def test_links_in_a_zip_are_refused(tmp_path):
    info = zipfile.ZipInfo("m.tflite")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(ModelError, match="a link or a device"):
        load(pack(tmp_path / "m.zip", {info: "../real.tflite"}))


def test_a_folder_may_link_within_itself_only(tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    (folder / "blob").write_bytes(small_model())
    (folder / "m.tflite").symlink_to("blob")
    assert load(folder).format == "tflite"
    (folder / "weights").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ModelError, match='"weights" is a link to outside'):
        load(folder)


@pytest.mark.parametrize("name", ["m.zip", "m.tgz"])
@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_MEMBERS", 1, "more than 1 files"),
        ("_ANY_RATIO_BYTES", 0, "200 times"),
        ("MAX_DEPTH", 2, "more than 2 deep"),
    ],
)
def test_limits(tmp_path, monkeypatch, name, limit, value, words):
    path = pack(tmp_path / name, {"m.tflite": small_model(), "a/b/zeros": bytes(2 * 10**6)})
    assert load(path).format == "tflite"
    monkeypatch.setattr(archive, limit, value)
    with pytest.raises(ModelError, match=words):
        load(path)


@pytest.mark.parametrize("name", ["m.zip", "m.tgz"])
def test_a_truncated_archive(tmp_path, name):
    path = pack(tmp_path / name, {"m.tflite": small_model()})
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ModelError, match="cut short"):
        load(path)


def test_names_that_clash(tmp_path):
    with pytest.raises(ModelError, match="twice"):
        load(pack(tmp_path / "m.tar", {"m.tflite": small_model(), "./m.tflite": b""}))
    with pytest.raises(ModelError, match="cannot be unpacked"):
        load(pack(tmp_path / "m.tar", {"m.tflite": small_model(), "m.tflite/inner": b""}))


def test_an_archive_in_an_archive_is_not_opened(tmp_path):
    inner = pack(tmp_path / "inner.zip", {"m.tflite": small_model()})
    with pytest.raises(ModelError, match="another archive"):
        load(pack(tmp_path / "m.zip", {"inner.zip": inner.read_bytes()}))
