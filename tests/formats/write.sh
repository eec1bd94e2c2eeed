#!/usr/bin/env bash
# Writes the fixtures of a new format version into FOLDER. Those that are here are never written again.
#
#   tests/formats/write.sh WEIR FOLDER
set -euo pipefail
weir=$(realpath "$1")
mkdir "$2"
cd "$2"

awk -v OFS=, 'BEGIN {
    split("pale,dark,mid", shades, ",")
    print "a,shade,size"
    for (row = 0; row < 200; row++) print (row % 9 ? row / 8 : ""), shades[row % 3 + 1], row % 7 + row / 4
}' >table.csv
head -n 151 table.csv | "$weir" ingest - --target size -o table
sed 2,151d table.csv | "$weir" ingest - --append -o table
flags=(--epochs 2 --device cpu --threads 1)
"$weir" train table --model dense:3,relu,batchnorm,dense "${flags[@]}" -o run
"$weir" sweep table --model dense --vary lr=log:0.01:0.1 --trials 2 --folds 2 "${flags[@]}" -o study

# Bytes, names and classes, which a table has none of. A picture is a BMP of one pixel.
for level in 1 2 3; do
    mkdir -p "photos/class$((level % 2))"
    printf 'BM\0\0\0\0\0\0\0\0\32\0\0\0\14\0\0\0\1\0\1\0\1\0\30\0%b\0' "\\0$level\\010\\020" \
        >"photos/class$((level % 2))/$level.bmp"
done
"$weir" ingest photos --dtype uint8 -o images
rm -r photos
