#include "ingest/table/sentinel.h"

bool weir_has_sentinel_digits(double number) {
    double size = fabs(number);
    if (size >= 1e15) return size >= 1e20;
    uint64_t digits = (uint64_t)(size * 1000 + 0.5);
    if ((double)digits / 1000 != size || digits == 0) return false;
    while (digits % 10 == 0) digits /= 10;
    if (digits < 100) return digits >= 96 || digits == 88 || digits == 77 || digits == 9;
    /* The digits between the first and the last must all be the same. */
    uint64_t last = digits % 10, middle = digits / 10 % 10;
    if (middle != 9 && middle != last) return false;
    int length = 2;
    for (digits /= 100; digits >= 10; digits /= 10, length++)
        if (digits % 10 != middle) return false;
    return digits == middle || (middle == 9 && last == 9 && length > 2);
}
