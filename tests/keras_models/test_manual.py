"""The manual says what the code does."""

import importlib

from conftest import ROOT


def test_the_page_of_what_is_supported_is_current():
    page = importlib.import_module("weir.keras.__main__").page()
    assert "| `Dense` | `units`" in page
    advice = "run: python -m weir.keras > docs/keras-supported.md"
    assert (ROOT / "docs/keras-supported.md").read_text() == page, advice
