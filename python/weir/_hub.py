"""`init="timm/resnet18.a1_in1k"`: a model by its name on the Hugging Face hub."""

from __future__ import annotations

import os
import re

from weir._errors import InputError

_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]


def is_hub_name(init: object) -> bool:
    """Anything in a folder that exists, or with a file's ending, is meant as a path."""
    return (
        isinstance(init, str)
        and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", init) is not None
        and not init.endswith((".safetensors", ".keras", ".h5", ".hdf5"))
        and not os.path.exists(os.path.dirname(init))
    )


def download(name: str) -> str:
    """The model's folder in huggingface_hub's cache."""
    try:
        import huggingface_hub
    except ImportError as error:
        raise InputError(
            f"init={name!r} is not a path; to take it from the Hugging Face hub, "
            "pip install huggingface_hub"
        ) from error
    try:
        return str(huggingface_hub.snapshot_download(name, allow_patterns=_FILES))
    except (OSError, ValueError) as error:
        raise InputError(
            f"init={name!r} is not a path, and the Hugging Face hub did not give it: {error}"
        ) from error
