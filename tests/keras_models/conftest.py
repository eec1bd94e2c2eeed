"""These tests need Keras, and the Python package, which a build under sanitizers lacks."""

import pytest
from conftest import SANITIZED

collect_ignore_glob = ["test_*.py"] if SANITIZED else []
pytest.register_assert_rewrite("keras_models.compare")


@pytest.fixture(autouse=True)
def _in_own_folder(keras, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
