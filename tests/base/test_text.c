/* Text in memory and on disk: dictionaries, UTF-8, numbers, options and sealed JSON. */
#include <math.h>

#include "base/dictionary.h"
#include "base/json.h"
#include "base/name_index.h"
#include "base/option.h"
#include "tests/scratch.h"

static weir_error err;

TEST(a_dictionary_numbers_by_first_appearance) {
    weir_dictionary words = {0};
    assert_int_equal(weir_dictionary_find(&words, "", 0), -1);
    for (int i = 0, code = -1; i < 10000; i++) {
        weir_phrase word = weir_double_text(i % 5000);
        assert_ok(weir_dictionary_add(&words, word.text, strlen(word.text), &code, &err));
        assert_int_equal(code, i % 5000);
    }
    assert_int_equal(words.count, 5000);
    assert_string_equal(words.names[4321], "4321");
    assert_int_equal(weir_dictionary_find(&words, "1234", 2), 12);
    assert_int_equal(weir_dictionary_find(&words, "5000", 4), -1);
    weir_dictionary_free(&words);
}

TEST(an_index_ignores_case_only_where_that_leaves_no_doubt) {
    const char *names[] = {"zip", "Age", "id", "ID", "age2", "zip", "É", "", "iD", "B"};
    static const struct {
        const char *name;
        int place;
    } cases[] = {{"Age", 1}, {"age", 1}, {"AGE", 1}, {"AGE2", 4}, {"ag", -1},  {"id", 2},
                 {"ID", 3},  {"iD", 8},  {"Id", -1}, {"zip", 0},  {"ZIP", -1}, {"É", 6},
                 {"é", -1},  {"", 7},    {"b", 9},   {"zz", -1}};
    weir_name_index index = {0};
    assert_int_equal(weir_name_index_find(&index, "Age"), -1);
    assert_ok(weir_name_index_init(&index, names, WEIR_COUNT(names), sizeof *names, &err));
    for (int i = 0; i < WEIR_COUNT(cases); i++)
        assert_int_equal(weir_name_index_find(&index, cases[i].name), cases[i].place);
    weir_name_index_free(&index);
}

TEST(only_valid_utf8_passes) {
    /* Overlong, a surrogate, beyond U+10FFFF, cut short, and a stray continuation byte. */
    static const char *const invalid[] = {"\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
                                          "\xE6\x97", "\x80"};
    for (int i = 0; i < WEIR_COUNT(invalid); i++) {
        weir_path text = weir_path_of("aé日😀%s", invalid[i]);
        assert_int_equal(weir_utf8_prefix(text.text, strlen(text.text)), 10);
    }
    char message[] = "日\x1B[2J\xFF\xC2\x9B\n";
    weir_text_make_printable(message);
    assert_string_equal(message, "日?[2J????");
    // NOLINTNEXTLINE(misc-misleading-bidirectional): they are what is tested.
    char reordering[] = "a\xE2\x80\xAE"
                        "b\xE2\x81\xA9"
                        "c…\xE2\x80";
    weir_text_make_printable(reordering);
    assert_string_equal(reordering, "a???b???c…??");
}

TEST(numbers_print_short_and_read_back) {
    assert_string_equal(weir_float_text(0.1F).text, "0.1");
    assert_string_equal(weir_float_text(16777216.0F).text, "16777216");
    assert_string_equal(weir_double_text(0.1 + 0.2).text, "0.30000000000000004");
    assert_string_equal(weir_size_text(3 << 19).text, "1.5 MiB");
    assert_string_equal(weir_size_flag((1 << 20) + 1).text, "2M");
    double value = 0;
    assert_false(weir_number_parse("1.5x", &value) || weir_number_parse("inf", &value));
}

TEST(floats_print_as_printf_does_with_the_fewest_digits) {
    for (int i = -20000; i < 20000; i++) {
        const float value = i % 2 ? powf(1.001F, (float)i) : (float)i / 200;
        char expected[32] = "nan";
        for (int digits = 6; digits <= 9 && strtof(expected, NULL) != value; digits++)
            snprintf(expected, sizeof expected, "%.*g", digits, value);
        assert_string_equal(weir_float_text(value).text, expected);
    }
}

typedef struct knobs {
    weir_options header;
    int count, colour;
    int64_t size_bytes;
    weir_list tags;
    bool loud;
} knobs;

static const weir_option knob_rows[] = {
    {{"count", "N", "7"}, WEIR_OPTION_INT, offsetof(knobs, count), .min = 1, .max = 9},
    {{"colour", "red|green", "green"}, WEIR_OPTION_CHOICE, offsetof(knobs, colour)},
    {{"size", "SIZE"}, WEIR_OPTION_SIZE, offsetof(knobs, size_bytes), .min = 1, .unset = -1},
    {{"tag", "TEXT"}, WEIR_OPTION_LIST, offsetof(knobs, tags)},
    {{"loud"}, WEIR_OPTION_SWITCH, offsetof(knobs, loud)},
};
static const weir_option_table knob_table = {knob_rows, WEIR_COUNT(knob_rows), sizeof(knobs)};

static knobs preset_knobs(void) {
    knobs options = {0};
    weir_option_table_preset(&knob_table, &options.header);
    return options;
}

static weir_status set(knobs *options, const char *name, const char *value) {
    return weir_option_table_set(&knob_table, &options->header, name, value, &err);
}

TEST(options_take_presets_and_values) {
    knobs options = preset_knobs();
    assert_true(options.count == 7 && options.colour == 1 && options.size_bytes == -1);
    assert_ok(weir_option_table_check(&knob_table, &options.header, &err));
    assert_ok(set(&options, "colour", "RED"));
    assert_ok(set(&options, "loud", NULL));
    assert_ok(set(&options, "tag", "a"));
    assert_ok(set(&options, "tag", "b"));
    assert_true(options.colour == 0 && options.loud && options.tags.count == 2);
    static const char *const sizes[] = {"1610612736", "1.5G", "1536MiB", "1.5 gb"};
    for (int i = 0; i < WEIR_COUNT(sizes); i++) {
        options.size_bytes = 0;
        assert_ok(set(&options, "size", sizes[i]));
        assert_int_equal(options.size_bytes, 1610612736);
    }
}

TEST(bad_options_name_the_flag) {
    knobs options = preset_knobs();
    assert_fails(set(&options, "count", "10"), WEIR_ERR_USAGE, "--count takes a whole number");
    assert_fails(set(&options, "count", "2.5"), WEIR_ERR_USAGE, "from 1 to 9");
    assert_fails(set(&options, "count", NULL), WEIR_ERR_USAGE, "--count needs a value");
    assert_fails(set(&options, "colour", "blue"), WEIR_ERR_USAGE, "red|green");
    assert_fails(set(&options, "size", "2X"), WEIR_ERR_USAGE, "such as 512M");
    assert_int_equal(options.count, 7);
    options.count = 0;
    assert_fails(weir_option_table_check(&knob_table, &options.header, &err), WEIR_ERR_USAGE,
                 "--count");
}

TEST(sealed_json_comes_back_unless_edited_or_newer) {
    json_t *saved = json_pack("{sisfss}", "format", 2, "mean", 0.1 + 0.2, "name", "東京");
    json_t *loaded = NULL;
    assert_ok(weir_json_save("a.json", saved, &err));
    assert_string_equal(listing(".").text, "a.json");
    assert_ok(weir_json_load("a.json", 2, &loaded, &err));
    assert_true(json_equal(saved, loaded));
    json_decref(saved), json_decref(loaded);
    assert_fails(weir_json_load("a.json", 1, &loaded, &err), WEIR_ERR_INPUT, "upgrade weir");

    char *text = NULL;
    assert_ok(weir_file_read("a.json", 1000, &text, NULL, &err));
    *strstr(text, "0.3") = '1';
    put_file("a.json", text);
    free(text);
    assert_fails(weir_json_load("a.json", 2, &loaded, &err), WEIR_ERR_DAMAGED, "a.json is damaged");
    assert_true(weir_json_looks_sealed("a.json"));
}

/* Indentation is the quickest way to much text. */
TEST(json_that_could_not_be_loaded_is_not_saved) {
    enum { DEPTH = 1000 };
    json_t *json = json_array();
    for (int i = 0; i < WEIR_LARGEST_JSON_BYTES / DEPTH; i++) weir_json_push(&json, json_null());
    for (int level = 0; level < DEPTH; level++) json = json_pack("{so}", "a", json);
    assert_fails(weir_json_save("a.json", json, &err), WEIR_ERR_INPUT, "the limit is 256.0 MiB");
    assert_string_equal(listing(".").text, "");
    json_decref(json);
}

TEST(a_failed_draft_leaves_the_old_file) {
    put_file("file", "old");
    weir_draft draft;
    assert_ok(weir_draft_open(&draft, "file", &err));
    fputs("new", draft.stream);
    assert_int_equal(weir_draft_close(&draft, WEIR_ERR_INPUT, &err), WEIR_ERR_INPUT);
    char *text = NULL;
    assert_ok(weir_file_read("file", 1000, &text, NULL, &err));
    assert_string_equal(text, "old");
    assert_string_equal(listing(".").text, "file");
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dictionary_numbers_by_first_appearance),
        cmocka_unit_test(an_index_ignores_case_only_where_that_leaves_no_doubt),
        cmocka_unit_test(only_valid_utf8_passes),
        cmocka_unit_test(numbers_print_short_and_read_back),
        cmocka_unit_test(floats_print_as_printf_does_with_the_fewest_digits),
        cmocka_unit_test(options_take_presets_and_values),
        cmocka_unit_test(bad_options_name_the_flag),
        scratch_test(sealed_json_comes_back_unless_edited_or_newer),
        scratch_test(json_that_could_not_be_loaded_is_not_saved),
        scratch_test(a_failed_draft_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
