"""The budget that `inspect --verify` names covers the whole command."""

import re

import numpy as np
import pytest


@pytest.mark.memory
def test_a_wide_table_is_verified_within_the_budget_that_was_named(weir):
    columns = 12_000
    values = np.random.default_rng(0).normal(size=(12, columns))
    heading = ",".join(f"c{column}" for column in range(columns))
    np.savetxt(weir.folder / "wide.csv", values, "%.3f", ",", header=heading, comments="")
    weir("ingest", "wide.csv", "--target", "c0", "-o", "wide", "--threads", 1)
    for flags in [(), ("--json",), ("--head", 12)]:
        command = "inspect", "wide", "--verify", *flags, "--mem"
        named = re.search(r"needs --mem (\d+)M", weir.fails(*command, "1M", code=3))
        peak_bytes, _ = weir.measured(*command, f"{named[1]}M")
        assert 0.8 * int(named[1]) < peak_bytes / 2**20 <= int(named[1])
