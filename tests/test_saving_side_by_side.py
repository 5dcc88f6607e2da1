"""Threads that save into one folder each get their own content, whole."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from offramp.files import replacing


@pytest.mark.parametrize("names", [("a.json", "b.json"), ("a.json", "a.json")])
def test_two_threads_are_both_in_the_middle_of_saving(tmp_path, names):
    both_have_written = threading.Barrier(2, timeout=30)

    def save(name):
        with replacing(tmp_path / name) as partial:
            partial.write_text(name)
            both_have_written.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, names))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: name for name in names}
