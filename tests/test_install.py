"""The installed copy, as a user or another project meets it, after its prefix has been moved."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import PROGRAM, ROOT, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized build is not for installing")


def run(*command, folder=None, **variables):
    done = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install(prefix, component):
    run("cmake", "--install", PROGRAM.parents[1], "--prefix", prefix, "--component", component)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    for component in "runtime", "development", "manual":
        install(first, component)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def helps(prefix):
    """Each command's flags, as its --help lists them."""
    commands = re.findall(r"^  (\w+) ", run(prefix / "bin/weir", "--help").stdout, re.MULTILINE)
    assert {"ingest", "train", "export"} < set(commands)
    return {
        command: re.findall(
            r"^  (?:-\w, )?(--[\w-]+)",
            run(prefix / "bin/weir", command, "--help").stdout,
            re.MULTILINE,
        )
        for command in commands
    }


def test_the_runtime_is_the_command_the_library_and_the_modules(tmp_path):
    install(tmp_path, "runtime")
    modules = {path.name for path in PROGRAM.parents[1].glob("lib/weir_*.so")}
    installed = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert installed == {"weir", "libweir.so.1"} | modules
    assert str(tmp_path) in run("ldd", tmp_path / "bin/weir").stdout


def test_the_library_exports_what_the_header_declares(prefix):
    header = (prefix / "include/weir.h").read_text()
    declared = re.findall(r"^WEIR_API[^(;]*\b(weir_\w+)\(", header, re.MULTILINE)
    (library,) = prefix.rglob("libweir.so")
    symbols = run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()
    assert "weir_train" in declared
    assert sorted(line.split()[-1] for line in symbols) == sorted(declared)


def build_by_cmake(prefix, project, folder):
    run("cmake", "-S", project, "-B", folder, "-GNinja", CMAKE_PREFIX_PATH=prefix)
    run("cmake", "--build", folder)


def build_by_pkg_config(prefix, project, folder):
    (package,) = prefix.rglob("weir.pc")

    def ask(*flags):
        return shlex.split(run("pkg-config", *flags, "weir", PKG_CONFIG_PATH=package.parent).stdout)

    flags = *ask("--cflags", "--libs"), f"-Wl,-rpath,{ask('--variable=libdir')[0]}"
    strict = "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    run("cc", *strict, project / "fit.c", "-o", folder / "fit", *flags)


@pytest.mark.parametrize("build", [build_by_cmake, build_by_pkg_config])
@pytest.mark.parametrize("project", ["examples/c", "tests/surface/0.1.0"])
def test_another_project_builds_against_it(prefix, tmp_path, project, build):
    """tests/surface/0.1.0 is that release's example, which must never need a change."""
    build(prefix, ROOT / project, tmp_path)
    assert str(prefix) in run("ldd", tmp_path / "fit").stdout
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    table["y"] = 100 + 10 * table.a - 5 * table.b
    table.to_csv(tmp_path / "table.csv", index=False)
    done = run("./fit", "table.csv", "y", folder=tmp_path)
    assert "epoch 1: " in done.stderr
    assert np.abs(np.array(done.stdout.split()[1:], float) - table.y).mean() < 1


def run_example(prefix, folder, name):
    run(ROOT / "examples" / name, folder=folder, PATH=f"{prefix}/bin:{os.environ['PATH']}")
    return pd.read_csv(folder / "predictions.csv").prediction


def test_the_example_on_a_table(prefix, tmp_path):
    predicted = run_example(prefix, tmp_path, "table.sh")
    assert (predicted - pd.read_csv(tmp_path / "new.csv").price).abs().mean() < 5000
    assert (tmp_path / "houses.onnx").exists()


def test_the_example_of_a_search(prefix, tmp_path):
    predicted = run_example(prefix, tmp_path, "search.sh")
    assert (predicted == pd.read_csv(tmp_path / "points.csv").place).mean() > 0.95
    assert (tmp_path / "study.html").exists()


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_has_every_flag(prefix, helps):
    done = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/weir.1")
    assert not done.stderr
    parts = re.split(r"^ {3}weir (\w+)$", done.stdout, flags=re.MULTILINE)
    flag = re.compile(r"^\n {5,7}(?:-\w, )?(--[\w-]+)", re.MULTILINE)
    assert dict(zip(parts[1::2], map(flag.findall, parts[2::2]), strict=True)) == helps


def test_bash_offers_every_flag(prefix, helps):
    def offered(*words):
        script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1));'
        script += '_weir weir "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        path = prefix / "share/bash-completion/completions/weir"
        return run("bash", "-c", script, path, "weir", *words).stdout.split()

    assert offered("") == ["--help", "--version", *helps]
    assert {command: offered(command, "data", "-") for command in helps} == helps
    assert offered("train", "--device", "") == ["auto", "cpu", "cuda"]
    assert offered("train", "--resize", "") == offered("train", "") == []


SHELLS = {
    "bash": (["--norc"], "source {}/share/bash-completion/completions/weir"),
    "zsh": (["-f"], "fpath+={}/share/zsh/site-functions; autoload compinit; compinit -uD"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key(prefix, tmp_path, helps, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "houses.csv").touch()
    typed = {
        "tra\thou\t--optimizer rms\t--fre\t": "train houses.csv --optimizer rmsprop --freeze",
        "sweep --prune=h\t-o hou\t": "sweep --prune=halving -o houses.csv",
        **{f"{command} --qui\t": f"{command} --quiet" for command in helps},
    }
    flags, setup = SHELLS[shell]
    lines = [setup.format(prefix), 'weir() { echo "$*" >>done; }']
    lines += [*(f"weir {keys}" for keys in typed), "exit\n"]
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [shell, *flags, "-i"],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "vt100"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    ):
        os.close(terminal)
        os.write(keyboard, "\n".join(lines).encode())
        with contextlib.suppress(OSError):  # The shell has closed its end.
            while os.read(keyboard, 4096):
                pass
    os.close(keyboard)
    assert (tmp_path / "done").read_text().splitlines() == list(typed.values())


def test_a_machine_without_mpi_builds_the_rest(tmp_path):
    hidden = "-DMPI_C_LIB_NAMES=absent", f"-DMPI_C_HEADER_DIR={tmp_path}"
    done = run("cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", "-DWEIR_CUDA=OFF", *hidden)
    assert "Leaving out --distributed" in done.stdout
    assert "weir_mpi" not in (tmp_path / "build.ninja").read_text()
