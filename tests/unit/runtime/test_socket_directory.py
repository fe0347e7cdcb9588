"""The directory of the code servers' sockets."""

import os
import socket
from contextlib import closing
from uuid import uuid4

import pytest

from bot0_dagster.runtime.socket_directory import SocketDirectory, is_listening


@pytest.mark.parametrize("name", ["long" * 30, "100%41?#", "données"])
def test_unusable_directory_gets_an_alias_that_is_restored_and_removed(tmp_path, name):
    (tmp_path / name).mkdir()
    with closing(SocketDirectory(tmp_path / name)) as sockets, socket.socket(socket.AF_UNIX) as listener:
        path = sockets.get_path(uuid4())
        listener.bind(str(path))
        listener.listen()
        assert (tmp_path / name / path.name).is_socket()
        path.parent.unlink()
        sockets.restore_alias()
        assert is_listening(path)
    assert not os.path.lexists(path.parent)
