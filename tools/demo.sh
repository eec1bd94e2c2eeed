#!/usr/bin/env bash
# Installs what is missing, builds weir, and takes a dataset from its source files to a scored
# model, a small search and its report. What it makes is left in build/demo.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fashion=${WEIR_FASHION_MNIST:-/usr/share/datasets/fashion-mnist}

# Shows a command as it could be typed, and runs it. Ingest ends by printing what inspect does, so
# below its output is dropped.
weir() {
    printf '\n$ weir %s\n' "$*" >&2
    "$program" "$@"
}

search() {
    weir sweep "$1" --model 'dense:{width},relu,dense' --vary width=log:8:128 --vary lr=log:1e-4:1e-1 \
        --batch 128 --trials 12 --epochs 9 --prune halving -o study
    weir report study
}

fashion_mnist_demo() {
    ln -s "$fashion"/*-ubyte.gz .
    weir ingest train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz -o fashion >/dev/null
    weir inspect fashion --verify --head 3
    weir train fashion --optimizer adadelta --batch 128 --epochs 2 -o run --model \
        conv:32:3,relu,conv:64:3,relu,maxpool:2,dropout:0.25,flatten,dense:128,relu,dropout:0.5,dense
    weir eval run t10k-images-idx3-ubyte.gz --labels t10k-labels-idx1-ubyte.gz
    search fashion
}

# Flats whose rent follows from their size, age and district, with noise and some missing ages.
generate_table() {
    LC_ALL=C awk -v rows="$1" -v seed="$2" 'BEGIN {
        srand(seed)
        split("harbour,hill,old town,suburb", districts, ",")
        print "area,age,district,rent"
        for (row = 0; row < rows; row++) {
            area = 20 + 100 * rand(); age = int(60 * rand()); district = 1 + int(4 * rand()) % 4
            rent = area * (22 - 3 * district) * (1 - age / 200) + 100 * rand()
            printf "%.1f,%s,%s,%.0f\n", area, rand() < 0.03 ? "" : age, districts[district], rent
        }
    }'
}

table_demo() {
    echo "Fashion-MNIST is not in $fashion, so this uses a generated table."
    generate_table 100000 1 >flats.csv
    generate_table 10000 2 >held-out.csv
    weir ingest flats.csv --target rent -o flats >/dev/null
    weir inspect flats --verify --head 3
    weir train flats --model dense:64,relu,dense:64,relu,dense --schedule cosine --epochs 10 -o run
    weir eval run held-out.csv
    search flats
}

tools/setup.sh demo
cmake --preset release --log-level=WARNING
cmake --build --preset release
program=$PWD/build/release/bin/weir

rm -rf build/demo
mkdir build/demo
cd build/demo
if [[ -f $fashion/train-images-idx3-ubyte.gz ]]; then fashion_mnist_demo; else table_demo; fi
printf '\nThe command is %s,\nand the dataset, the run and study/report.html are in %s.\n' "$program" "$PWD"
