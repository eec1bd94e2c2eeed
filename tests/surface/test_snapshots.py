"""The surface that docs/commands.md promises to keep, with a line in snapshots/ for each fact.

Any difference fails, so that every change is seen in review. `tools/test.sh snapshots` writes the
files again. A line may go only with an upgrade step in CHANGELOG.md.
"""

import difflib
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import PROGRAM, ROOT, SANITIZED
from PIL import Image

SNAPSHOTS = Path(__file__).parent / "snapshots"
KEPT = ROOT / "tests/formats/1"
PROTOCOLS = "__array__", "__dlpack__", "__enter__", "__getitem__", "__iter__", "__len__"


def check(name, facts):
    path, lines = SNAPSHOTS / f"{name}.txt", [f"{fact}\n" for fact in dict.fromkeys(facts)]
    if os.environ.get("WEIR_WRITE_SNAPSHOTS"):
        path.write_text("".join(lines))
    kept = path.read_text().splitlines(keepends=True)
    if changes := "".join(difflib.unified_diff(kept, lines, path.name, "this build", n=0)):
        pytest.fail(f"{changes}If this is meant, run tools/test.sh snapshots", pytrace=False)


def fields_of(body):
    """The type and name of each field. A function's type is its whole declaration."""
    for declaration in filter(None, map(str.strip, body.split(";"))):
        if function := re.search(r"\(\*(\w+)\)", declaration):
            yield declaration.replace(function[0], "(*)"), function[1]
            continue
        base, names = re.fullmatch(r"((?:const )?\w+) (.+)", declaration).groups()
        for name, ending in re.findall(r"(\*?\w+)(\[\w+\])?", names):
            yield base + " *" * name.count("*") + ending, name.lstrip("*")


def header_facts(folder):
    """In the header's order, which is the fields' layout. Values and sizes are the compiler's."""
    text = re.sub(r"/\*.*?\*/", "", (ROOT / "include/weir.h").read_text(), flags=re.DOTALL)
    text = " ".join(text.split()).split("const char *weir_version")[1]
    shown = ['"function %s", "const char *weir_version(void)"']
    shown += [f'"function %s", "{found}"' for found in re.findall(r"WEIR_API ([^;]+);", text)]
    for name in re.findall(r"DEFINE_DEFAULTS\((weir_\w+)", text):
        shown.append(f'"function {name}"')
    for body in re.findall(r"enum (?:\w+ )?{(.*?)}", text):
        shown += [f'"value {name} %d", {name}' for name in re.findall(r"WEIR_\w+", body)]
    for struct, body in re.findall(r"struct (\w+) {(.*?)}", text):
        shown.append(f'"size {struct} %zu", sizeof({struct})')
        shown += [f'"field {struct}.{name}: {kind}"' for kind, name in fields_of(body)]
    calls = "".join(f'printf({what}); puts("");\n' for what in shown)
    (folder / "facts.c").write_text(f"#include <weir.h>\nint main(void) {{\n{calls}}}\n")
    subprocess.run(["cc", f"-I{ROOT}/include", "facts.c", "-o", "facts"], cwd=folder, check=True)
    return subprocess.check_output([folder / "facts"], text=True).splitlines()


def test_the_header(tmp_path):
    soname = (PROGRAM.parents[1] / "lib/libweir.so").readlink()
    check("header", [f"soname {soname}", *header_facts(tmp_path)])


def flag_facts(weir):
    for command in re.findall(r"^  (\w+) ", weir("--help").stdout, re.MULTILINE):
        for entry in re.split(r"^  (?=-)", weir(command, "--help").stdout, flags=re.MULTILINE)[1:]:
            letter, flag, value = re.match(r"(?:(-\w), )?(\S+)(?: (\S+))?", entry).groups()
            yield f"{command} {flag}{' VALUE' if value else ''}"
            if letter:
                yield f"{command} {letter} is {flag}"
            if value and "|" in value:
                choices = re.findall(r"(?<![^|])[a-z0-9]+(?![^|[])", value)
                yield from (f"{flag} {choice}" for choice in choices)
            if default := re.search(r"\(default:\s+([\w.]+)\)", entry):
                yield f"{command} {flag} by default {default[1]}"


def test_the_flags(weir):
    check("flags", sorted(flag_facts(weir)))


def keys_of(value, path):
    """Less those that are a user's own names."""
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".settings", ".categories")):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys_of(item, f"{path}.{key}")


def commands_on_tables(folder):
    rows = (f"{row},{'uv'[row % 2]},{row % 7}.5,same,{row % 3 == 0:d}\n" for row in range(40))
    (folder / "table.csv").write_text("x,text,amount,constant,flag\n" + "".join(rows))
    fit = "--model dense --epochs 1 --device cpu"
    for target, metric in ("amount", "mae"), ("flag", "auc"):
        yield f"ingest table.csv --target {target} --drop constant -o {target}"
        yield f"train {target} {fit} --metric {metric} -o {target}-run"
        yield f"eval {target}-run {target} --device cpu"
        yield f"export {target}-run -o model.onnx"
    yield "inspect flag --verify"
    yield f"sweep amount {fit} --vary lr=0.1,0.01 --folds 2 -o study"
    yield "predict study amount --device cpu -o predictions.csv"
    yield "report study"


def commands_on_images(folder):
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (20, 9, 8, 3), "u1")):
        path = folder / f"photos/{'ab'[index % 2]}/{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    fit = "--model conv:2:3,batchnorm,dense --epochs 1 --augment flip --device cpu"
    yield "ingest photos -o images"
    yield "inspect images --sheet sheet.png"
    yield f"train images {fit} -o image-run"
    yield f"train images {fit} --init image-run --freeze -o tuned"
    yield "eval image-run photos --device cpu"
    yield "predict image-run photos --device cpu -o predictions.csv"
    yield "export image-run -o model.onnx"
    yield "export image-run -o model.keras"
    yield "train images --init model.keras --epochs 1 --device cpu -o from-keras"


def commands_on_a_card():
    fit = "--model dense --epochs 1 --device cuda"
    yield "devices"
    yield f"train flag {fit} --dry-run"
    yield f"train flag {fit} -o card-run"
    yield "eval card-run flag --device cuda"
    yield f"sweep flag {fit} --vary lr=0.1,0.01 --dry-run"
    yield f"sweep flag {fit} --vary lr=0.1,0.01 -o card-study"


def test_the_json_keys(weir, tmp_path):
    double = PROGRAM.parents[1] / "double"  # Of CUDA, so that every machine has the same cards.
    env = {"LD_LIBRARY_PATH": str(double), "WEIR_CUDA_MODULE": str(double / "weir_cuda.so")}
    facts = []
    for line in *commands_on_tables(tmp_path), *commands_on_images(tmp_path), *commands_on_a_card():
        words = line.split()
        facts += keys_of(weir.json(*words, env=env), f"{words[0]} ")
    check("json", sorted(fact.replace(" .", " ") for fact in facts))


def call_facts(name, function):
    for place, (word, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind == parameter.VAR_KEYWORD:
            typed = re.fullmatch(r"Unpack\[(\w+)\]", parameter.annotation)[1]
            keywords = getattr(importlib.import_module("weir._keywords"), typed).__annotations__
            yield from (f"{name}({keyword}=None)" for keyword in keywords)
        elif word != "self":
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            at = "" if parameter.kind == parameter.KEYWORD_ONLY else f" at {place}"
            yield f"{name}({word}{default}){at}"


def attribute_facts(name, kind, example):
    if issubclass(kind, Exception):
        bases = (base.__name__ for base in kind.__mro__[1:] if issubclass(base, Exception))
        yield from (f"{name} is a {base}" for base in bases)
        return
    ours = [vars(base) for base in kind.__mro__ if base.__module__.startswith("weir")]
    attributes = {word: attribute for space in reversed(ours) for word, attribute in space.items()}
    fields = [*getattr(kind, "__dataclass_fields__", ()), *getattr(example, "__dict__", ())]
    for word, attribute in (dict.fromkeys(fields) | attributes).items():
        if word == "__init__" and kind.__name__ not in ("DeviceArray", "Epoch", "Run", "Study"):
            yield from call_facts(name, attribute)
        elif word in PROTOCOLS:
            yield f"{name}.{word}"
        elif not word.startswith(("_", "set_")):  # scikit-learn adds setters of its own.
            yield f"{name}.{word}"
            if inspect.isfunction(attribute):
                yield from call_facts(f"{name}.{word}", attribute)


def keras_module(monkeypatch):
    """weir.keras on a stand-in for Keras, which need not be installed."""
    stand_in = SimpleNamespace(utils=SimpleNamespace(PyDataset=object))
    monkeypatch.setitem(sys.modules, "keras", stand_in)
    for name in [name for name in sys.modules if name.startswith("weir.keras")]:
        monkeypatch.delitem(sys.modules, name)
    module = importlib.import_module("weir.keras")
    # Other tests need it on the real Keras.
    for name in [name for name in sys.modules if name.startswith("weir.keras")]:
        del sys.modules[name]
    del sys.modules["weir"].keras
    return module


@pytest.mark.skipif(SANITIZED, reason="a build under sanitizers has no Python package")
def test_the_python_package(monkeypatch):
    package, facts = importlib.import_module("weir"), []
    with package.Loader(KEPT / "table") as loader:
        lent = loader.read(0, 0)[0].base
    examples = [package.Dataset(KEPT / "table"), package.load(KEPT / "run"), loader, lent]
    keras = keras_module(monkeypatch)
    examples.append(keras.Batches(loader))
    for module in package, keras, package.optuna, package.sklearn:
        for word in module.__all__:
            name, item = f"{module.__name__}.{word}", getattr(module, word)
            facts.append(name)
            if inspect.isclass(item):
                example = next((one for one in examples if isinstance(one, item)), None)
                facts += attribute_facts(name, item, example)
            else:
                facts += call_facts(name, item)
    check("python", sorted(facts))
