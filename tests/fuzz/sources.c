/* CSV, arrays and images. An input is a byte of flags and then the file. Whatever ingest accepts
 * must verify, and prediction must read the same values from the file as were stored. */
#include <math.h>
#include <stdlib.h>

#include "ingest/ingest.h"
#include "tests/fuzz/fuzz.h"

enum { PREDICT = 1, SKIP_BAD = 2 }; /* The others' meaning depends on the target. */

static const weir_schema *model_schema;

/* The values of all the rows, for the caller to free. NULL if the file is refused. */
static float *read_all(weir_rows *rows, size_t *count) {
    weir_error err;
    size_t width = weir_schema_row_values(rows->schema);
    float *values = malloc(sizeof *values);
    weir_row_block block;
    for (*count = 0; fuzz_accepts(rows->read(rows, &block, &err)); *count += block.rows * width) {
        if (block.rows == 0) return values;
        float *more = realloc(values, (*count + block.rows * width) * sizeof *values);
        fuzz_require(more);
        values = more;
        memcpy(values + *count, block.x, block.rows * width * sizeof *values);
        for (int i = 0; i < block.rows * rows->kept_count; i++)
            fuzz_require(weir_utf8_prefix(block.kept[i], strlen(block.kept[i])) ==
                         strlen(block.kept[i]));
    }
    free(values);
    return NULL;
}

static float *read_source(weir_rows_request request, weir_source_options reading, size_t *count) {
    weir_error err;
    weir_rows *rows = NULL;
    if (!fuzz_accepts(
            weir_source_rows_open(&rows, "input", &request, &reading, &fuzz_context, &err)))
        return NULL;
    float *values = read_all(rows, count);
    weir_rows_close(rows);
    return values;
}

static void compare_with_stored(weir_source_options reading) {
    weir_error err;
    weir_dataset *dataset = NULL;
    weir_rows *rows = NULL;
    fuzz_must(weir_dataset_open(&dataset, "dataset", &err));
    fuzz_must(weir_dataset_check(dataset, &fuzz_context, &err));
    weir_rows_request request = {&weir_dataset_info_of(dataset)->schema};
    fuzz_must(weir_dataset_rows_open(&rows, "dataset", &request, &err));
    size_t stored_count = 0, count = 0;
    float *stored = read_all(rows, &stored_count), *values = read_source(request, reading, &count);
    fuzz_require(stored && (values || reading.skip_bad));
    /* Prediction keeps the rows that ingest leaves out. */
    fuzz_require(!values || count >= stored_count);
    for (size_t i = 0; values && count == stored_count && i < count; i++)
        if (isnan(stored[i]) ? !isnan(values[i]) : values[i] != stored[i])
            fuzz_abort("value %zu is stored as %g, but read as %g", i, stored[i], values[i]);
    free(stored);
    free(values);
    weir_rows_close(rows);
    weir_dataset_close(dataset);
}

static int write_file(const fuzz_input *input) {
    fuzz_write("input", input->bytes + 1, input->size - (input->size > 0));
    return (uint8_t)input->bytes[0];
}

static bool take(int flags, weir_source_options reading, const weir_ingest_options *options) {
    weir_error err;
    reading.skip_bad = flags & SKIP_BAD;
    if (flags & PREDICT) {
        size_t count = 0;
        const weir_list first = {model_schema->kind == WEIR_ROWS_TABLE, {"1"}};
        float *values = read_source((weir_rows_request){model_schema, &first}, reading, &count);
        bool accepted = values;
        free(values);
        return accepted;
    }
    if (!fuzz_accepts(fuzz_ingest("input", "dataset", &reading, options, &err))) return false;
    compare_with_stored(reading);
    return true;
}

static fuzz_input *new_seed(fuzz_seeds *seeds, int flags) {
    fuzz_input *seed = fuzz_new_seed(seeds);
    fuzz_add(seed, &(uint8_t){(uint8_t)flags}, 1);
    return seed;
}

/* ---- CSV ------------------------------------------------------------------------------------ */

enum { TARGET = 4, NO_HEADER = 8, CATEGORICAL = 16, CP932 = 32, DAY_FIRST = 64, ALIGNED = 128 };
/* The byte is full, so rarer flags take pairs of bits. */
enum { YEAR_FIRST = DAY_FIRST | CP932, LINES = ALIGNED | CP932 };

static void prepare_csv(fuzz_seeds *seeds) {
    static const struct {
        int flags;
        const char *text;
    } files[] = {
        {TARGET, "y,a,b\n1,2.5,red\n0,NA,blue\n1,-3e2,red\n"},
        {TARGET | DAY_FIRST, "\xEF\xBB\xBFy;a;day\r\n1,5;1.234,5;01.02.2024\r\n2;7;29.02.2024\r\n"},
        {0, "Title\n\n,a,a,b,\n0,\"1,000\",5%,$3,\n1,\"2,500\",7%,$4.50,\n"},
        {TARGET | CATEGORICAL,
         "y\tcode\tt\nyes\t007\t2024-01-31T12:30:00Z\nno\t10\t2023-12-01 01:02\n"},
        {NO_HEADER | ALIGNED, " 1  2.0   true\n 3  4.5   FALSE\n"},
        {CP932, "\x96\xBC|n\n\x82\xA0|\x82\x50\n\x82\xA0|2\n\x82\xA2|3\n"},
        {SKIP_BAD, "a,b\r\"x \"\"y\"\"\n\",1\rshort\r\"x \"\"y\"\"\n\",2\r-,-\rtotal,3\r"},
        {0, "# a, b\n# c\nSite,Lat\nHill,40.5\nt,v,w\ns,kN,[mm]\n(1),(2),(3)\n1,2.5,3\n# "
            "off\n2,3.5,4\n"
            "4,1,1\n\nSource: x, y\n* z\n"},
        {0, "\"a\" \"b\"\n\"1\" 2.5 \"NA\"\n\"2\" NA \"EU\"\n\"3\" 1 \"AS\"\n"},
        {NO_HEADER, "% rig\nBench 4\n1,06:00,2015-01\n2,6:30 PM,Jan-18\n3,18.00.00,2015-W07\n"},
        {TARGET,
         "y,a,b,c\n1,-9999,97,EU\n2,1.5,1,NA\n1,-9999,99,AS\n2,2,2,EU\n1,-8888,99,NA\n2,3,3,AS\n"},
        {YEAR_FIRST, "day,codes\n98/01/31,\"1,2,4\"\n05.06.07,\"2,4\"\n24-Jan-31,3\n"},
        {PREDICT | LINES, "Title\nday,colour,size\n,,mm\n2024-03-01,red,1.5\nNote: x\n"},
        {PREDICT, "day,colour,size\n2024-03-01,red,1.5\n,\"gre\"\"en\",?\n"},
        {PREDICT | DAY_FIRST, "SIZE;colour;day;y\n1,5;blue;3/4/2024;1\n"},
        {PREDICT | NO_HEADER, "1,red,2024-03-01\n2,blue,2024-03-02\n"},
    };
    model_schema = &weir_dataset_info_of(fuzz_table())->schema;
    for (int i = 0; i < WEIR_COUNT(files); i++)
        fuzz_add(new_seed(seeds, files[i].flags), files[i].text, strlen(files[i].text));
}

static bool attempt_csv(const fuzz_input *input) {
    int flags = write_file(input);
    weir_ingest_options options = fuzz_ingest_options();
    options.target = (weir_list){(flags & TARGET) != 0, {"1"}};
    options.categorical = (weir_list){(flags & CATEGORICAL) != 0, {"2"}};
    weir_source_options reading = {.no_header = flags & NO_HEADER};
    if ((flags & YEAR_FIRST) == YEAR_FIRST) {
        reading.date_order = WEIR_DATES_YMD;
        reading.not_na = (weir_list){2, {"NA", "-9999"}};
    } else if ((flags & LINES) == LINES) {
        reading.header_line = reading.no_header ? 0 : 2;
        reading.data_line = 4;
    } else {
        reading.encoding = flags & CP932 ? "cp932" : NULL;
        reading.date_order = flags & DAY_FIRST ? WEIR_DATES_DMY : WEIR_DATES_AUTO;
        reading.delimiter = flags & ALIGNED ? "space" : NULL;
    }
    return take(flags, reading, &options);
}

const fuzz_target fuzz_csv = {
    "csv", prepare_csv, attempt_csv,
    ", ; \t | \" \"\" \n \r \r\n # - NA null true inf 1,5 1.234 1,234.5 "
    "(5) 5% $ € ¥ １ 　 2024-02-29 31/12/99 12:30 Jan 2024年1月2日 total "
    "// % -9999 999 -200 EU kN °C (1) [2] Source: * 2015-01 2011-12 Q1 W53 24:00 PM 1,2,4 1999"};

/* ---- Arrays --------------------------------------------------------------------------------- */

enum { AS_LABELS = 4, AS_BYTES = 8 };

static void add_values(fuzz_input *seed, const char *pattern, size_t size, int times) {
    for (int i = 0; i < times; i++) fuzz_add(seed, pattern, size);
}

#define VALUES(pattern, times) pattern, sizeof(pattern) - 1, times

static void add_npy(fuzz_input *seed, const char *type, const char *order, const char *shape,
                    const char *pattern, size_t size, int times) {
    char header[128];
    int length =
        snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n",
                 type, order, shape);
    fuzz_add_literal(seed, "\x93NUMPY\1\0\0\0");
    fuzz_add(seed, header, length);
    add_values(seed, pattern, size, times);
}

static void prepare_npy(fuzz_seeds *seeds) {
    model_schema = &weir_dataset_info_of(fuzz_images())->schema;
    add_npy(new_seed(seeds, 0), "<f4", "False", "2, 3", VALUES("\0\0\x80\x3F\0\0\0\x40", 3));
    add_npy(new_seed(seeds, SKIP_BAD), ">f8", "True", "2, 2, 2", VALUES("\x3F\xE0\0\0\0\0\0\0", 8));
    add_npy(new_seed(seeds, AS_BYTES), "|u1", "False", "1, 3, 2, 5", VALUES("\1\x80\xFF", 10));
    add_npy(new_seed(seeds, 0), "<i8", "True", "2L, 1, 2, 1, 2", VALUES("\7\0\0\0\0\0\0\1", 8));
    add_npy(new_seed(seeds, PREDICT), "<f2", "False", "1, 6, 6", VALUES("\0\x38\0\x3C", 18));
    add_npy(new_seed(seeds, AS_LABELS), "<U2", "False", "12,",
            VALUES("a\0\0\0\0\0\0\0B0\0\0c\0\0\0", 6));
    add_npy(new_seed(seeds, AS_LABELS), "|S3", "False", "12, 1", VALUES("catox\0", 6));
    add_npy(new_seed(seeds, AS_LABELS), "|b1", "False", "12, 2", VALUES("\1\0\0\1", 6));
    add_npy(new_seed(seeds, AS_LABELS), "<f4", "True", "12, 2", VALUES("\0\0\xC0\x3F", 24));
}

static bool attempt_array(const fuzz_input *input) {
    weir_error err;
    int flags = write_file(input);
    weir_ingest_options options = fuzz_ingest_options();
    if (flags & AS_BYTES) options.dtype = WEIR_DTYPE_UINT8;
    if (!(flags & AS_LABELS)) return take(flags, (weir_source_options){0}, &options);
    const weir_source_options reading = {.labels = "input", .skip_bad = flags & SKIP_BAD};
    return fuzz_accepts(fuzz_ingest("images.idx", "dataset", &reading, &options, &err));
}

/* A length of 0 stands for the header's true one, which few changes would leave alone. */
static bool attempt_npy(const fuzz_input *input) {
    enum { LENGTH_AT = 9, HEADER_AT = 11 };
    fuzz_input mended = *input;
    if (input->size > HEADER_AT && input->bytes[LENGTH_AT] == 0) {
        uint16_t length = (uint16_t)(strcspn(input->bytes + HEADER_AT, "\n") + 1);
        memcpy(mended.bytes + LENGTH_AT, &length, sizeof length);
    }
    return attempt_array(&mended);
}

const fuzz_target fuzz_npy = {"npy", prepare_npy, attempt_npy,
                              "True False shape descr b u i f S U O V c < > | = ( ) [ , ' \" L"};

static void prepare_idx(fuzz_seeds *seeds) {
    model_schema = &weir_dataset_info_of(fuzz_images())->schema;
    fuzz_add_literal(new_seed(seeds, 0), "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\2\1\2\3\4\5\6\7\xFF");
    fuzz_add_literal(new_seed(seeds, AS_BYTES), "\0\0\x0B\2\0\0\0\2\0\0\0\1\0\7\0\xFF");
    fuzz_add_literal(new_seed(seeds, SKIP_BAD), "\0\0\x0D\1\0\0\0\2\x3F\x80\0\0\x7F\x80\0\0");
    fuzz_add_literal(new_seed(seeds, 0), "\0\0\x0E\1\0\0\0\1\x3F\xE0\0\0\0\0\0\0");
    fuzz_add_literal(new_seed(seeds, AS_LABELS), "\0\0\x09\1\0\0\0\x0C\1\2\3\1\2\3\1\2\3\1\2\xFF");
    fuzz_input *seed = new_seed(seeds, PREDICT);
    fuzz_add_literal(seed, "\0\0\x08\4\0\0\0\1\0\0\0\1\0\0\0\6\0\0\0\6");
    add_values(seed, VALUES("\0\1", 18));
}

const fuzz_target fuzz_idx = {"idx", prepare_idx, attempt_array, "\x08 \x09 \x0B \x0C \x0D \x0E"};

/* ---- Images --------------------------------------------------------------------------------- */

enum { CROP = 4, PAD = 8 };

static void add_bmp(fuzz_input *seed, int height, int bits, int compression, int colours) {
    enum { WIDTH = 5, INFO_BYTES = 40 };
    const int32_t masks[] = {0xF800, 0x7E0, 0x1F}, table_bytes = 4 * (compression ? 3 : colours);
    const int32_t words[] = {0,
                             0,
                             14 + INFO_BYTES + table_bytes,
                             INFO_BYTES,
                             WIDTH,
                             height,
                             bits << 16 | 1,
                             compression,
                             0,
                             0,
                             0,
                             colours,
                             0};
    fuzz_add_literal(seed, "BM");
    fuzz_add(seed, words, sizeof words);
    if (compression) fuzz_add(seed, masks, sizeof masks);
    add_values(seed, VALUES("\x10\x80\xF0\0", colours));
    add_values(seed, VALUES("\1\0\x21\xF3", (WIDTH * bits + 31) / 32 * abs(height)));
}

static void prepare_bmp(fuzz_seeds *seeds) {
    model_schema = &weir_dataset_info_of(fuzz_images())->schema;
    add_bmp(new_seed(seeds, 0), 3, 24, 0, 0);
    add_bmp(new_seed(seeds, CROP), -2, 32, 0, 0);
    add_bmp(new_seed(seeds, PAD), 9, 1, 0, 2);
    add_bmp(new_seed(seeds, PREDICT), 3, 16, 3, 0);
    add_bmp(new_seed(seeds, PREDICT), 2, 4, 0, 16);
    add_bmp(new_seed(seeds, PREDICT), -7, 8, 0, 3);
    fuzz_add_literal(new_seed(seeds, PREDICT), /* As OS/2 wrote them. */
                     "BM\0\0\0\0\0\0\0\0\x1A\0\0\0\x0C\0\0\0\1\0\1\0\1\0\x18\0\1\2\3\0");
}

static bool attempt_picture(const fuzz_input *input) {
    int flags = write_file(input);
    weir_ingest_options options = fuzz_ingest_options();
    options.size = "4x3";
    options.fit = flags & CROP ? WEIR_FIT_CROP : flags & PAD ? WEIR_FIT_PAD : WEIR_FIT_STRETCH;
    return take(flags, (weir_source_options){0}, &options);
}

const fuzz_target fuzz_bmp = {"bmp", prepare_bmp, attempt_picture,
                              "\1 \4 \x08 \x0C \x10 \x18 \x7C"};

#define add_picture(seeds, flags, text) fuzz_add_literal(new_seed(seeds, flags), text)

static void prepare_netpbm(fuzz_seeds *seeds) {
    model_schema = &weir_dataset_info_of(fuzz_images())->schema;
    add_picture(seeds, 0, "P1\n# A comment\n3 2\n101\n0 1 0\n");
    add_picture(seeds, CROP, "P2\n2 2\n15\n0 7\n15 3");
    add_picture(seeds, PREDICT, "P3 1 2 1000\n1 2 3 # Another\n1000 0 500\n");
    add_picture(seeds, PAD, "P4\n9 2\n\xAA\x80\x55\0");
    add_picture(seeds, 0, "P5\r\n2 1\r\n65535\r\n\1\2\xFF\xFF");
    add_picture(seeds, PREDICT, "P5\n2 2\n255\n\1\2\3\4P5\n1 1\n255\n\0");
    add_picture(seeds, 0, "P6\n1 1\n1023\n\3\xFF\0\1\2\0");
}

const fuzz_target fuzz_netpbm = {"netpbm", prepare_netpbm, attempt_picture,
                                 "P1 P2 P3 P4 P5 P6 # \n \r\n 0 1 255 256 65535 65536"};

typedef struct tiff_seed {
    uint16_t bits, samples, photometric, format, planar, extra, pages;
    const char *description, *no_data;
} tiff_seed;

static void add_entry(fuzz_input *seed, uint16_t tag, uint16_t type, uint32_t count,
                      uint32_t value) {
    fuzz_add(seed, (uint16_t[]){tag, type}, 2 * sizeof(uint16_t));
    fuzz_add(seed, (uint32_t[]){count, value}, 2 * sizeof(uint32_t));
}

/* Pages of 2x3 pixels, whose strips all lie at the same bytes. */
static void add_tiff(fuzz_input *seed, tiff_seed kind) {
    enum { TEXT = 2, SHORT = 3, ENTRIES = 13, PIXELS_AT = 8, TEXT_AT = 200, TEXT_BYTES = 48 };
    enum { FIRST_PAGE_AT = TEXT_AT + 2 * TEXT_BYTES, PAGE_BYTES = 2 + 12 * ENTRIES + 4 };
    char texts[2][TEXT_BYTES] = {""};
    snprintf(texts[0], TEXT_BYTES, "%s", kind.description ? kind.description : "");
    snprintf(texts[1], TEXT_BYTES, "%s", kind.no_data ? kind.no_data : "");
    fuzz_add_literal(seed, "II*\0");
    fuzz_add(seed, &(uint32_t){FIRST_PAGE_AT}, sizeof(uint32_t));
    add_values(seed, VALUES("\0\x40\x80\x3F\xFF\1", (TEXT_AT - PIXELS_AT) / 6));
    fuzz_add(seed, texts, sizeof texts);
    uint32_t strips = kind.planar ? 2 : 1, each = kind.planar ? 0x10001 : 1;
    uint32_t strip_bytes = 3 * ((2 * kind.bits * kind.samples / strips + 7) / 8);
    for (uint32_t page = 1; page <= kind.pages; page++) {
        fuzz_add(seed, &(uint16_t){ENTRIES}, sizeof(uint16_t));
        add_entry(seed, 256, SHORT, 1, 2);
        add_entry(seed, 257, SHORT, 1, 3);
        add_entry(seed, 258, SHORT, 1, kind.bits);
        add_entry(seed, 262, SHORT, 1, kind.photometric);
        add_entry(seed, 270, TEXT, TEXT_BYTES, TEXT_AT);
        add_entry(seed, 273, SHORT, strips, PIXELS_AT * each);
        add_entry(seed, 274, SHORT, 1, 6);
        add_entry(seed, 277, SHORT, 1, kind.samples);
        add_entry(seed, 279, SHORT, strips, strip_bytes * each);
        add_entry(seed, 284, SHORT, 1, 1 + kind.planar);
        add_entry(seed, 338, SHORT, kind.extra > 0, kind.extra);
        add_entry(seed, 339, SHORT, 1, kind.format);
        add_entry(seed, 42113, TEXT, TEXT_BYTES, TEXT_AT + TEXT_BYTES);
        uint32_t next = page < kind.pages ? FIRST_PAGE_AT + page * PAGE_BYTES : 0;
        fuzz_add(seed, &next, sizeof next);
    }
}

static void prepare_tiff(fuzz_seeds *seeds) {
    model_schema = &weir_dataset_info_of(fuzz_images())->schema;
    add_tiff(new_seed(seeds, 0), (tiff_seed){8, 4, 2, 1, .extra = 2, .pages = 1});
    add_tiff(new_seed(seeds, PAD), (tiff_seed){32, 5, 1, 3, .pages = 1, .no_data = "-1e9"});
    add_tiff(new_seed(seeds, CROP), (tiff_seed){16, 2, 1, 2, .planar = 1, .pages = 2, "<OME>"});
    add_tiff(new_seed(seeds, 0), (tiff_seed){16, 1, 1, 1, .pages = 3, "ImageJ=1\nimages=3\n"});
    add_tiff(new_seed(seeds, 0), (tiff_seed){8, 1, 1, 1, .pages = 4, "{\"shape\": [4, 3, 2]}"});
    add_tiff(new_seed(seeds, PREDICT), (tiff_seed){12, 1, 0, 1, .pages = 2});
    add_tiff(new_seed(seeds, PREDICT),
             (tiff_seed){4, 2, 1, 1, .planar = 1, .extra = 1, .pages = 1});
    add_tiff(new_seed(seeds, PREDICT), (tiff_seed){8, 5, 5, 1, .extra = 2, .pages = 1});
}

const fuzz_target fuzz_tiff = {"tiff", prepare_tiff, attempt_picture,
                               "\1 \2 \3 \5 \x08 \x10 \x20 \x40 images= axes YXC nan"};
