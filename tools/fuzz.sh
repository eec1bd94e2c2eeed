#!/usr/bin/env bash
# Builds the parsers with libFuzzer, AddressSanitizer and UBSan, and fuzzes each in turn.
#
#   tools/fuzz.sh [SECONDS [TARGET...]]
#
# Each target's corpus stays in build/fuzz/work/TARGET, as does any input that breaks it. To try one
# again, run `../../bin/fuzz --target=TARGET FILE` there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

seconds=${1:-120}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(csv series arrow npy idx bmp netpbm tiff archive spec shard safetensors checkpoint run forecast keras keras_file hub augment tags)

tools/setup.sh fuzz
cmake --preset fuzz
cmake --build build/fuzz --target fuzz

for target in "${targets[@]}"; do
    mkdir -p "build/fuzz/work/$target"
    env -C "build/fuzz/work/$target" ../../bin/fuzz --target="$target" -max_total_time="$seconds" \
        -max_len=8192 -timeout=20 -malloc_limit_mb=256 -verbosity=0 -print_final_stats=1 corpus
done
