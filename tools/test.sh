#!/usr/bin/env bash
# Installs what is missing, builds weir, and runs the library's tests and the command's.
#
#   tools/test.sh [test|asan|asan-quick|tsan] [CMAKE_OPTION...]
#   tools/test.sh snapshots [CMAKE_OPTION...]    only writes tests/surface/snapshots again
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

preset="test" snapshots=false
case ${1:-} in
test | asan | asan-quick | tsan) preset=$1 && shift ;;
snapshots) snapshots=true && shift ;;
"" | -D*) ;;
*) echo "usage: tools/test.sh [test|asan|asan-quick|tsan|snapshots] [-DNAME=VALUE...]" >&2 && exit 2 ;;
esac

tools/setup.sh test
cmake --preset "$preset" "$@"
cmake --build --preset "$preset"

export WEIR_PROGRAM=$PWD/build/$preset/bin/weir
# The packages are installed uncompiled, and each new Python would otherwise compile them again.
unset PYTHONDONTWRITEBYTECODE
if $snapshots; then
    WEIR_WRITE_SNAPSHOTS=1 exec build/venv/bin/python -m pytest --quiet tests/surface/test_snapshots.py
fi

# Tests start threads of their own, so more of them at once would only get in each other's way.
jobs=$(($(nproc) < 8 ? $(nproc) : 8))
if [[ $preset == *san* ]]; then export WEIR_SANITIZED=1; fi
# GCC's LeakSanitizer can misjudge where a loaded module's thread-local storage lies, and then crashes.
export ASAN_OPTIONS=intercept_tls_get_addr=0:${ASAN_OPTIONS:-}
selection=()
if [[ $preset == asan-quick ]]; then
    selection=(--most-cases 2 --ignore tests/test_bench.py)
elif [[ $preset == tsan ]]; then
    ingesting="across_blocks or only_on_the_files"
    training="any_threads or on_threads or stop_within_an_epoch or halving_keeps or failed_trials"
    selection=(tests/ingest tests/pipeline -m "not memory" -k "$ingesting or $training")
fi
ctest --preset "$preset" --parallel "$jobs" --no-tests=error
build/venv/bin/python -m pytest --quiet --numprocesses "$jobs" --dist worksteal "${selection[@]}"
