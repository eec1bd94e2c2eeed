"""What a release has offered, every later one offers: frozen/ has a line for each such fact.

Additions pass. At a release, WEIR_FREEZE=1 adds them to frozen/, from which a line goes only
with an upgrade step in CHANGELOG.md.
"""

import importlib
import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, SANITIZED

FROZEN = Path(__file__).parent / "frozen"
KEPT = ROOT / "tests/formats/1"


def frozen(name):
    return (FROZEN / f"{name}.txt").read_text().splitlines()


def check(name, facts):
    facts, earlier = list(dict.fromkeys(facts)), frozen(name)
    if os.environ.get("WEIR_FREEZE"):
        lines = dict.fromkeys([*earlier, *facts])
        (FROZEN / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    assert frozen(name) and [fact for fact in earlier if fact not in facts] == []


def fields_of(body):
    """The type and name of each field. A function's type is its whole declaration."""
    body = re.sub(r"alignas\(\d+\)", "", body)
    for declaration in filter(None, map(str.strip, body.split(";"))):
        if function := re.search(r"\(\*(\w+)\)", declaration):
            yield declaration.replace(function[0], "(*)"), function[1]
            continue
        base, names = re.fullmatch(r"((?:const )?\w+) (.+)", declaration).groups()
        for name, ending in re.findall(r"(\*?\w+)(\[\w+\])?", names):
            yield base + " *" * name.count("*") + ending, name.lstrip("*")


def header_facts(folder):
    """Values, offsets and sizes are the compiler's."""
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
        for kind, name in fields_of(body):
            place = f"offsetof({struct}, {name})"
            shown.append(f'"field {struct} %zu {name}: {kind}", {place}')
    calls = "".join(f'printf({what}); puts("");\n' for what in shown)
    (folder / "facts.c").write_text(f"#include <weir.h>\nint main(void) {{\n{calls}}}\n")
    subprocess.run(["cc", f"-I{ROOT}/include", "facts.c", "-o", "facts"], cwd=folder, check=True)
    return subprocess.check_output([folder / "facts"], text=True).splitlines()


def test_the_header(tmp_path):
    facts, earlier = header_facts(tmp_path), frozen("header")
    sizes = dict(fact.split()[1:] for fact in earlier if fact.startswith("size "))
    for struct in "weir_error", "weir_list", "weir_options", "weir_virtual_file":
        assert struct not in sizes or f"size {struct} {sizes[struct]}" in facts
    for fact in facts:
        kind, struct, offset, *_ = [*fact.split(), ""]
        if kind == "field" and fact not in earlier:
            assert int(offset) >= int(sizes.get(struct, 0)), f"{fact} is in an earlier padding"
    check("header", facts + [fact for fact in earlier if fact.startswith("size ")])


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
    check("flags", flag_facts(weir))


def keys_of(value, path):
    """Less those that are a user's own names."""
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".settings", ".categories")):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys_of(item, f"{path}.{key}")


def test_the_json_keys(weir, tmp_path):
    rows = (f"{row},{'uv'[row % 2]},{row % 7}.5,same,{row % 3 == 0:d}\n" for row in range(40))
    (tmp_path / "table.csv").write_text("x,text,amount,constant,flag\n" + "".join(rows))
    fit = "--model", "dense", "--epochs", 1, "--device", "cpu"
    commands = [["devices"]]
    for target, metric in ("amount", "mae"), ("flag", "auc"):
        run = f"{target}-run"
        commands += [
            ["ingest", "table.csv", "--target", target, "--drop", "constant", "-o", target],
            ["train", target, *fit, "--metric", metric, "-o", run],
            ["eval", run, target, "--device", "cpu"],
            ["export", run, "-o", "model.onnx"],
        ]
    commands += [
        ["inspect", "flag"],
        ["sweep", "amount", *fit, "--vary", "lr=0.1,0.01", "--folds", 2, "-o", "study"],
        ["predict", "study", "amount", "--device", "cpu", "-o", "predictions.csv"],
        ["report", "study"],
    ]
    facts = (key for words in commands for key in keys_of(weir.json(*words), f"{words[0]} "))
    check("json", (fact.replace(" .", " ") for fact in facts if ".cards[]" not in fact))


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


def member_facts(name, kind, example):
    if issubclass(kind, Exception):
        bases = (base.__name__ for base in kind.__mro__[1:] if issubclass(base, Exception))
        yield from (f"{name} is a {base}" for base in bases)
        return
    ours = [vars(base) for base in kind.__mro__ if base.__module__.startswith("weir")]
    members = {word: member for space in reversed(ours) for word, member in space.items()}
    fields = [*getattr(kind, "__dataclass_fields__", ()), *getattr(example, "__dict__", ())]
    for word, member in (dict.fromkeys(fields) | members).items():
        if word == "__init__" and kind.__name__ not in ("DeviceArray", "Epoch", "Run", "Study"):
            yield from call_facts(name, member)
        elif not word.startswith(("_", "set_")):  # scikit-learn adds setters of its own.
            yield f"{name}.{word}"
            if inspect.isfunction(member):
                yield from call_facts(f"{name}.{word}", member)


@pytest.mark.skipif(SANITIZED, reason="a build under sanitizers has no Python package")
def test_the_python_package(monkeypatch):
    monkeypatch.syspath_prepend(PROGRAM.parents[1] / "python")
    package, facts = importlib.import_module("weir"), []
    with package.Loader(KEPT / "table") as loader:
        lent = loader.read(0, 0)[0].base
    examples = [package.Dataset(KEPT / "table"), package.load(KEPT / "run"), loader, lent]
    for module in package, package.optuna, package.sklearn:
        for word in module.__all__:
            name, item = f"{module.__name__}.{word}", getattr(module, word)
            facts.append(name)
            if inspect.isclass(item):
                example = next((one for one in examples if isinstance(one, item)), None)
                facts += member_facts(name, item, example)
            else:
                facts += call_facts(name, item)
    check("python", facts)
