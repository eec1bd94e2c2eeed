"""From keywords to the library's options."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from weir import _native
from weir._progress import Display, Epoch

_REPEATED = {("source", "na"), ("sweep", "model"), ("sweep", "vary")}
_OF_COLUMNS = {"keep", "target", "drop", "categorical", "group", "time", "known", "weight"}


def keywords_of(*kinds: str) -> dict[str, str]:
    """The kind of options that each keyword belongs to: of those given, the first to have it."""
    return {
        name.replace("-", "_"): kind
        for kind in reversed(kinds)
        for name in _native.option_names(kind)
    }


def escaped(value: object) -> str:
    """One item of a list, in which commas and colons would divide it."""
    return re.sub(r"[\\,:]", r"\\\g<0>", str(value))


def is_list(value: object) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str | bytes)


def text_of(keyword: str, value: Any) -> str:
    """The value as it would be typed."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return ",".join(f"{escaped(text_of(keyword, name))}={item}" for name, item in value.items())
    if is_list(value):
        return ",".join(map(escaped if keyword in _OF_COLUMNS else str, value))
    return str(value)


def check_keywords(keywords: Mapping[str, Any], known: Collection[str]) -> None:
    for keyword in keywords:
        if keyword not in known:
            hint = "".join(
                f"; is {near!r} meant?" for near in difflib.get_close_matches(keyword, known, 1)
            )
            raise TypeError(f"unexpected keyword {keyword!r}{hint}")


def _settings(kinds: Sequence[str], keywords: Mapping[str, Any]) -> Iterator[_native.Setting]:
    kind_of = keywords_of(*kinds, "context")
    check_keywords(keywords, [*kind_of, "quiet"])
    for keyword, given in keywords.items():
        if given is None or keyword == "quiet":
            continue
        kind = kind_of[keyword]
        for value in given if (kind, keyword) in _REPEATED and is_list(given) else [given]:
            yield kind, keyword.replace("_", "-"), os.fsencode(text_of(keyword, value))


@contextmanager
def calling(
    kinds: Sequence[str],
    keywords: Mapping[str, Any],
    files: Sequence[_native.VirtualFile] = (),
    callback: Callable[[Epoch], object] | None = None,
) -> Iterator[_native.Call]:
    """What a function of `_native` takes first. A keyword that is None keeps its default."""
    display = Display(bool(keywords.get("quiet")), callback)
    try:
        yield tuple(_settings(kinds, keywords)), tuple(files), display.notice, display.progress
    finally:
        display.close()
