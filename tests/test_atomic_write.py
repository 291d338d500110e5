import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coficot.errors import CoficotError
from coficot.files import atomic_write


def write(path, text):
    with atomic_write(path) as partial:
        partial.write_text(text)


def test_a_mode_and_a_link_are_kept(tmp_path):
    real, link = tmp_path / "elsewhere/real", tmp_path / "link"
    link.symlink_to(real)
    write(link, "old")
    real.chmod(0o440)
    with atomic_write(link) as partial:
        assert not partial.stat().st_mode & 0o077
        partial.write_text("new")
    assert link.is_symlink() and real.read_text() == "new"
    assert real.stat().st_mode & 0o777 == 0o440


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    script = (
        "import os, pathlib; from coficot.files import atomic_write\n"
        "with atomic_write(pathlib.Path('out')) as partial:\n"
        "    partial.write_text('half'); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    write(tmp_path / "out", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_writers_of_one_file_do_not_mix(tmp_path):
    texts = [letter * 100_000 for letter in "abcdefgh" * 5]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write(tmp_path / "out", text), texts))
    (only,) = tmp_path.iterdir()
    assert only.read_text() in texts


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CoficotError, match="not a regular file"):
        write(tmp_path / "pipe", "text")
