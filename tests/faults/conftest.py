import pytest
from conftest import PROGRAM
from faults.faulty import Faulty, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(f"{PROGRAM}_faulty", tmp_path_factory.mktemp("server"))
    yield server
    server.process.communicate()


@pytest.fixture
def faulty(server, tmp_path):
    return Faulty(server, tmp_path)
