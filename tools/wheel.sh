#!/usr/bin/env bash
# Builds a wheel that needs no compiler and no system library, into build/wheel/. It has the CUDA
# modules where nvcc is found, without NVIDIA's own libraries. MPI must be the cluster's, and is left out.
# libheif stays the system's too, since it brings in codecs under the GPL.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/setup.sh
work=build/wheel-work
python3 -m venv "$work/venv"
export PATH=$PWD/$work/venv/bin:$PATH
pip install --quiet auditwheel patchelf
rm -rf "$work/plain" build/wheel
pip wheel --no-deps --wheel-dir "$work/plain" --config-settings=build-dir="$work/cmake" \
    --config-settings=cmake.define.WEIR_MPI=OFF .
auditwheel repair --wheel-dir build/wheel --exclude 'libcublas*' --exclude 'libcudnn*' \
    --exclude 'libnccl*' --exclude 'libheif*' "$work"/plain/*.whl
