#!/usr/bin/env bash
# From a CSV file to predictions and an ONNX model. It writes into the current folder.
set -euo pipefail

# Made-up houses: a price that follows from the area and the district, give or take 5,000.
houses() {
    LC_ALL=C awk -v rows="$1" -v seed="$2" 'BEGIN {
        srand(seed)
        print "id,area,district,price"
        for (id = 1; id <= rows; id++) {
            area = 30 + int(120 * rand())
            central = rand() < 0.3
            price = area * (central ? 5000 : 3000) + 10000 * (rand() - 0.5)
            printf "%d,%d,%s,%d\n", id, area, central ? "centre" : "suburb", price
        }
    }'
}
houses 2000 1 >houses.csv
houses 100 2 >new.csv

weir ingest houses.csv --target price -o houses
weir train houses --model dense:32,relu,dense --epochs 50 --patience 5 -o run
weir eval run new.csv
weir predict run new.csv --keep id -o predictions.csv
weir export run -o houses.onnx
