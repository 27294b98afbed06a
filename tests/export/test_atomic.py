import errno
import os
import signal
import subprocess
import sys

import pytest

from normnet.export import SavedModel, atomic_write, to_onnx, write_model

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and file modes")
WRITERS = {"model": lambda predictor, file: write_model(SavedModel(predictor), file), "onnx": to_onnx}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def press_ctrl_c(*_):
    signal.default_int_handler(signal.SIGINT, None)


def fill_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize(("mishap", "raised"), [(press_ctrl_c, KeyboardInterrupt), (fill_disk, OSError)])
def test_a_stopped_save_changes_nothing(build, tmp_path, monkeypatch, write, step, mishap, raised):
    (tmp_path / "old").write_bytes(b"intact")
    monkeypatch.setattr(os, step, mishap)
    for name in ("old", "new"):
        with pytest.raises(raised):
            write(build(), tmp_path / name)
    assert contents(tmp_path) == {"old": b"intact"}


@posix
def test_running_out_of_room_halfway_names_the_file_and_keeps_the_old_one(build, tmp_path):
    write_model(SavedModel(build()), tmp_path / "m.normnet")
    before = contents(tmp_path)
    script = """
import resource
from normnet.export import read_model, write_model
model = read_model("m.normnet")
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_model(model, "m.normnet")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].endswith("File too large: 'm.normnet'")
    assert contents(tmp_path) == before


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_signal_halfway_keeps_the_old_file(tmp_path, stop):
    (tmp_path / "m").write_bytes(b"intact")
    script = f"""
import signal
from normnet.export import atomic_write
signal.signal(signal.SIGINT, signal.default_int_handler)
with atomic_write("m") as file:
    file.write(bytes(100_000))
    signal.raise_signal(signal.{stop})
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == -getattr(signal, stop)
    assert (tmp_path / "m").read_bytes() == b"intact"
    assert stop == "SIGKILL" or list(contents(tmp_path)) == ["m"]


def test_text_options_pass_through_and_the_writer_may_close_the_file(tmp_path):
    with atomic_write(str(tmp_path / "t.csv"), "w", encoding="utf-8", newline="") as file:
        file.write("é\r\n")
        file.close()
    assert contents(tmp_path) == {"t.csv": "é\r\n".encode()}


def test_errors_name_the_callers_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.m'"), atomic_write(tmp_path / "absent" / "m"):
        pass
    with pytest.raises(FileNotFoundError, match="input"), atomic_write(tmp_path / "m"):
        (tmp_path / "input").read_bytes()
    with pytest.raises(OSError, match=tmp_path.name), atomic_write(tmp_path):
        pass
    assert contents(tmp_path) == {}


@posix
def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink() and real.read_bytes() == b"new" and real.stat().st_mode & 0o777 == 0o600


@posix
def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(tmp_path / "pipe") as file:
            file.write(b"through")
        assert reader.read() == b"through"
    assert (tmp_path / "pipe").is_fifo()
