#!/usr/bin/env bash
# A cross-validated search, its report, and predictions by its winner. It writes into the current
# folder.
set -euo pipefail

# Made-up points, which are inside a circle or outside it.
LC_ALL=C awk 'BEGIN {
    srand(1)
    print "x,y,place"
    for (row = 0; row < 1000; row++) {
        x = 2 * rand() - 1
        y = 2 * rand() - 1
        printf "%.4f,%.4f,%s\n", x, y, x * x + y * y < 0.6 ? "inside" : "outside"
    }
}' >points.csv

weir ingest points.csv --target place -o points
weir sweep points --model 'dense:{width},relu,dense' --vary width=8,32 --vary lr=log:1e-3:1e-1 \
    --trials 8 --folds 3 --epochs 20 -o study
weir report study -o study.html
weir predict study points.csv --proba -o predictions.csv
