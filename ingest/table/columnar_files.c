#include "ingest/table/columnar_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/grow.h"
#include "base/text.h"
#include "ingest/picture/picture.h"

enum { DEEPEST_FOLDERS = 32 }; /* Links may lead in a circle. */

bool weir_columnar_file_recognise(const unsigned char *head, size_t head_bytes) {
    static const char *const starts[] = {"PAR1\x15", "ARROW1", "\xFF\xFF\xFF\xFF"};
    for (int i = 0; i < WEIR_COUNT(starts); i++)
        if (head_bytes >= strlen(starts[i]) && memcmp(head, starts[i], strlen(starts[i])) == 0)
            return true;
    /* A Parquet file with no rows may go straight on to its footer, which no text starts like. */
    return head_bytes > 4 && memcmp(head, "PAR1", 4) == 0 && head[4] < '\t';
}

static weir_status add_path(weir_file_list *list, const char *path, weir_error *err) {
    if (!weir_grow(&list->paths, list->count, sizeof *list->paths)) return weir_fail_memory(err);
    list->paths[list->count] = strdup(path);
    list->bytes += strlen(path) + 8 * sizeof(char *);
    return list->paths[list->count++] ? WEIR_OK : weir_fail_memory(err);
}

typedef struct walk {
    weir_file_list *list;
    bool met_image; /* That ends it, so a folder of images costs one look. */
} walk;

/* A file that only has such a name is listed too, so that its damage is an error. */
static weir_status visit_file(walk *self, const char *path, weir_error *err) {
    unsigned char head[WEIR_HEAD_BYTES];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd >= 0 ? pread(fd, head, sizeof head, 0) : 0;
    if (fd >= 0) close(fd);
    size_t head_bytes = (size_t)WEIR_MAX(got, 0);
    if (weir_columnar_file_recognise(head, head_bytes) ||
        fnmatch("*.@(parquet|parq|pq|feather|arrow)", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return add_path(self->list, path, err);
    self->met_image = weir_picture_recognise(head, head_bytes);
    if (self->list->other_count++ == 0) self->list->first_other = weir_path_of("%s", path);
    return WEIR_OK;
}

/* Spark and Hive keep their own files under names that start with _, such as _SUCCESS. */
static bool is_hidden(const char *name) {
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '='));
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is bounded. */
static weir_status visit_folder(walk *self, const char *folder, int depth, weir_error *err) {
    DIR *entries = opendir(folder);
    if (!entries) return weir_fail_errno(err, "cannot open %s", folder);
    weir_status status = WEIR_OK;
    for (struct dirent *entry;
         status == WEIR_OK && !self->met_image && (entry = readdir(entries));) {
        if (is_hidden(entry->d_name)) continue;
        const weir_path path = weir_path_of("%s/%s", folder, entry->d_name);
        if (!weir_path_is_folder(path.text))
            status = visit_file(self, path.text, err);
        else if (depth < DEEPEST_FOLDERS)
            status = visit_folder(self, path.text, depth + 1, err);
        else
            status =
                weir_fail(err, WEIR_ERR_INPUT,
                          "%s lies over %d folders deep; look for a link that leads in a circle",
                          path.text, DEEPEST_FOLDERS);
    }
    closedir(entries);
    return status;
}

weir_status weir_columnar_folder_recognise(const char *folder, bool *found, weir_error *err) {
    weir_file_list list = {0};
    walk self = {&list};
    weir_status status = visit_folder(&self, folder, 0, err);
    *found = list.count > 0 && !self.met_image;
    weir_file_list_free(&list);
    /* What is wrong with a folder of images is for their reader to say. */
    return *found || status == WEIR_ERR_MEMORY ? status : WEIR_OK;
}

static int compare_paths(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static const char *find_set(const weir_file_list *list, size_t root_length, const char *names) {
    const weir_path pattern = weir_path_of("*/@(%s)[!a-z=]*", names);
    for (int i = 0; i < list->count; i++)
        if (fnmatch(pattern.text, list->paths[i] + root_length, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return list->paths[i];
    return NULL;
}

/* Two kinds of folder whose files are not the parts of one table. */
static weir_status check_folder(const weir_file_list *list, const char *folder, weir_error *err) {
    if (weir_path_exists(weir_path_of("%s/_delta_log", folder).text) ||
        weir_path_exists(weir_path_of("%s/.hoodie", folder).text))
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s is a Delta or Hudi table, whose files also hold rows that were deleted "
            "or changed; export it as Parquet",
            folder);
    const char *train = find_set(list, strlen(folder), "train");
    const char *test = find_set(list, strlen(folder), "test|val|valid|validation");
    if (!train || !test) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has both %s and %s, and a model must not be trained on the rows that test "
                     "it; name the files that you mean",
                     folder, train, test);
}

weir_status weir_file_list_of(weir_file_list *list, const weir_input *input, weir_error *err) {
    *list = (weir_file_list){0};
    if (input->is_folder) {
        WEIR_TRY(visit_folder(&(walk){list}, input->path, 0, err));
        if (list->count == 0)
            return weir_fail(err, WEIR_ERR_INPUT, "%s changed as it was read", input->name);
        qsort(list->paths, list->count, sizeof *list->paths, compare_paths);
        return check_folder(list, input->path, err);
    }
    if (weir_input_is_plain_file(input)) return add_path(list, input->path, err);
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s is a Parquet or Feather file, which cannot be read from a pipe, an archive "
        "or through gzip; give the file itself",
        input->name);
}

void weir_file_list_free(weir_file_list *list) {
    for (int i = 0; i < list->count; i++) free(list->paths[i]);
    free(list->paths);
    *list = (weir_file_list){0};
}

static int hex_digit(char c) {
    static const char digits[] = "0123456789abcdef";
    const char *found = c ? strchr(digits, weir_ascii_lower(c)) : NULL;
    return found ? (int)(found - digits) : -1;
}

/* Writers escape what a path cannot hold, as in 12%3A30. */
static const char *unescape(char *text) {
    char *to = text;
    for (const char *at = text; *at; to++) {
        int high = *at == '%' ? hex_digit(at[1]) : -1, low = high < 0 ? -1 : hex_digit(at[2]);
        bool is_escape = low >= 0 && high + low > 0;
        *to = (char)(is_escape ? 16 * high + low : *at);
        at += is_escape ? 3 : 1;
    }
    *to = '\0';
    weir_utf8_repair(text);
    return text;
}

bool weir_partition_take(char **path, const char **key, const char **value) {
    for (char *slash; (slash = strchr(*path, '/'));) {
        char *folder = *path, *equals = memchr(folder, '=', slash - folder);
        *path = slash + 1;
        if (!equals || equals == folder) continue;
        *slash = *equals = '\0';
        *key = unescape(folder);
        *value = strcmp(equals + 1, "__HIVE_DEFAULT_PARTITION__") == 0 ? "" : unescape(equals + 1);
        return true;
    }
    return false;
}
