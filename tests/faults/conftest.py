import pytest
from conftest import PROGRAM
from faults.faulty import Faulty, Server


def serve(tmp_path_factory):
    server = Server(f"{PROGRAM}_faulty", tmp_path_factory.mktemp("server"))
    yield server
    server.process.communicate()


server = pytest.fixture(serve, scope="session", name="server")
second_server = pytest.fixture(serve, scope="session", name="second_server")


@pytest.fixture
def faulty(server, tmp_path):
    return Faulty(server, tmp_path)
