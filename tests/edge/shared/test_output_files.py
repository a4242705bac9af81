import os
import shutil

import pytest

from edge.shared.files import open_output, write_output
from simulator import Simulation
from tests.support.workspace import new_rig
from trainer.cli.simulate import simulate


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(tmp_path / "out") as file:
        file.write(b"half")
        interrupt()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_and_the_permissions_of_its_file_are_kept(tmp_path):
    (tmp_path / "file").touch(0o640)
    (tmp_path / "link").symlink_to("file")
    write_output(tmp_path / "link", b"new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_output(tmp_path / "pipe", b"new")
        assert pipe.read() == b"new"


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/out"):
        write_output(tmp_path / "absent/out", b"")


def test_ctrl_c_in_simulate_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(Simulation, "read", interrupt)
    with pytest.raises(SystemExit):
        simulate(["--out", str(tmp_path / "out.bin"), "--gcode", "rest", "--seconds", "1"])
    assert not list(tmp_path.iterdir())


def test_ctrl_c_in_a_backup_leaves_the_folder_empty(tmp_path, monkeypatch):
    workspace = new_rig(tmp_path / "w").workspace
    monkeypatch.setattr(shutil, "copy2", interrupt)
    with pytest.raises(KeyboardInterrupt):
        workspace.back_up(tmp_path / "backup")
    assert not list((tmp_path / "backup").iterdir())
