/* A shard's manifest, index and pieces. An input is the manifest, a NUL, and the file's body, which
 * opens with the two indexes. Every checksum is made good, as a careless writer of the format would
 * have it, so that the checks behind them are reached. Whatever verifies must then read to its end.
 */
#include <stdlib.h>
#include <xxhash.h>
#include <zstd.h>

#include "store/format.h"
#include "tests/fuzz/fuzz.h"

enum {
    CHUNKS = 2,
    CHUNK_ROWS = 4,
    FLETCHER_BYTES = 4,
    INDEX_BYTES = CHUNKS * sizeof(weir_index_entry)
};

#define MANIFEST(name_bytes, schema, statistics)                                                   \
    "{'format':2,'rows':7,'chunk_rows':4,'digest':'ffffffffffffffff','left_out':[],'sources':[],"  \
    "'shards':[{'rows':7,'name_bytes':" name_bytes ",'index_offset':0,"                            \
    "'key_index_offset':160,'key_index_checksum':'ffffffffffffffff',"                              \
    "'index_checksum':'ffffffffffffffff'}],'schema':{" schema "},'statistics':{" statistics "}}"

typedef struct plain_piece {
    const void *bytes;
    size_t size;
    uint32_t mask;
} plain_piece;

/* zstd leaves pieces this small as they are, so a change to the file is a change to a value. */
static void add_seed(fuzz_seeds *seeds, const char *manifest, const plain_piece *pieces) {
    fuzz_input *seed = fuzz_new_seed(seeds);
    fuzz_add(seed, manifest, strlen(manifest) + 1);
    for (char *c = seed->bytes; *c; c++)
        if (*c == '\'') *c = '"';
    size_t body_at = seed->size;
    weir_index_entry index[CHUNKS] = {0};
    weir_key_entry key_index[CHUNKS] = {0};
    fuzz_add(seed, index, sizeof index);
    fuzz_add(seed, key_index, sizeof key_index);
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        for (int array = 0; array < WEIR_ARRAYS; array++) {
            if (pieces[array].size == 0) continue;
            char frame[256] = {0};
            size_t size =
                ZSTD_compress(frame, sizeof frame, pieces[array].bytes, pieces[array].size, -9);
            fuzz_require(!ZSTD_isError(size));
            *(array == WEIR_ARRAY_KEYS ? &key_index[chunk].piece : &index[chunk].pieces[array]) =
                (weir_piece){seed->size - body_at, (uint32_t)size + FLETCHER_BYTES,
                             pieces[array].mask};
            fuzz_add(seed, frame, size + FLETCHER_BYTES);
        }
    memcpy(seed->bytes + body_at, index, sizeof index);
    memcpy(seed->bytes + body_at + sizeof index, key_index, sizeof key_index);
}

static void prepare(fuzz_seeds *seeds) {
    const float x[CHUNK_ROWS][3] = {{1.5F, 0, 19000}, {2, 1, 19001}, {3, 1, 19002}, {4, 0, 19003}};
    const int32_t classes[CHUNK_ROWS] = {0, 1, 0, 1};
    const uint32_t keys[CHUNK_ROWS][2] = {{1, 0}, {3, 0}, {5, 2}, {7, 2}};
    add_seed(seeds,
             MANIFEST("0",
                      "'kind':'table','task':'classification','dtype':'float32','shape':[3],"
                      "'scale':1,'features':[{'name':'a','kind':'number'},{'name':'b','kind':"
                      "'category','categories':['u','v']},{'name':'c','kind':'date'}],'targets':"
                      "[{'name':'y','kind':'category','categories':['0','1']}]",
                      "'count':[7,7,7,7],'mean':[2,0.5,19001,0.5],'m2':[1,1,1,1],"
                      "'min':[1.5,0,19000,0],'max':[4,1,19003,1],'class_rows':[4,3]"),
             (plain_piece[WEIR_ARRAYS]){{x, sizeof x, WEIR_PIECE_PLAIN},
                                        {classes, sizeof classes, WEIR_PIECE_PLAIN},
                                        [WEIR_ARRAY_KEYS] = {keys, sizeof keys, WEIR_PIECE_PLAIN}});
    add_seed(seeds,
             MANIFEST("2",
                      "'kind':'image','task':'regression','dtype':'uint8','shape':[2,2,1],"
                      "'scale':0.5,'features':[],'targets':[{'name':'y','kind':'number'}]",
                      "'count':[28,7],'mean':[9,2],'m2':[1,1],'min':[0,1],'max':[9,3],"
                      "'class_rows':[]"),
             (plain_piece[WEIR_ARRAYS]){{"sixteen pixels..", 16, WEIR_PIECE_PLAIN},
                                        {"abcdefghijkl?@@?", 16, WEIR_PIECE_SHUFFLED},
                                        {"a\0bbc\0dd", 8, WEIR_PIECE_PLAIN}});
}

/* An entry is some pieces and a seal. The index starts at `first`. */
static void seal_index(char *body, size_t size, size_t first, size_t entry_bytes) {
    for (size_t chunk = 0; chunk < CHUNKS && first + (chunk + 1) * entry_bytes <= size; chunk++) {
        char *entry = body + first + chunk * entry_bytes,
             *end = entry + entry_bytes - sizeof(uint64_t);
        for (char *at = entry; at < end; at += sizeof(weir_piece)) {
            weir_piece piece;
            memcpy(&piece, at, sizeof piece);
            if (piece.offset <= size && piece.bytes <= size - piece.offset)
                piece.checksum = XXH3_64bits(body + piece.offset, piece.bytes);
            memcpy(at, &piece, sizeof piece);
        }
        uint64_t seal = weir_index_seal(entry, entry_bytes, UINT64_MAX, (int64_t)chunk);
        memcpy(end, &seal, sizeof seal);
    }
}

static void write_shard(const fuzz_input *input) {
    char file[FUZZ_MOST_BYTES + sizeof(weir_trailer)];
    size_t text_size = strlen(input->bytes), body_at = WEIR_MIN(text_size + 1, input->size);
    size_t body_size = input->size - body_at, end = body_size + text_size;
    memcpy(file, input->bytes + body_at, body_size);
    seal_index(file, body_size, 0, sizeof(weir_index_entry));
    seal_index(file, body_size, INDEX_BYTES, sizeof(weir_key_entry));
    memcpy(file + body_size, input->bytes, text_size);
    weir_trailer trailer = {body_size, text_size, XXH3_64bits(input->bytes, text_size)};
    memcpy(trailer.magic, WEIR_TRAILER_MAGIC, sizeof trailer.magic);
    memcpy(file + end, &trailer, sizeof trailer);
    trailer.file_checksum = XXH3_64bits(file, end + offsetof(weir_trailer, file_checksum));
    memcpy(file + end, &trailer, sizeof trailer);
    fuzz_write("input", file, end + sizeof trailer);
}

static void read_to_end(const weir_dataset_info *info) {
    weir_error err;
    weir_rows *rows = NULL;
    fuzz_must(weir_dataset_rows_open(&rows, "input", &(weir_rows_request){&info->schema}, &err));
    int64_t count = 0;
    for (weir_row_block block = {1}; block.rows > 0; count += block.rows)
        fuzz_must(rows->read(rows, &block, &err));
    fuzz_require(count == info->rows);
    weir_rows_close(rows);
}

static bool attempt(const fuzz_input *input) {
    weir_error err;
    weir_dataset *dataset = NULL;
    json_t *description = NULL;
    write_shard(input);
    if (!fuzz_accepts(weir_dataset_open(&dataset, "input", &err))) return false;
    bool sound = fuzz_accepts(weir_dataset_check(dataset, &fuzz_context, &err));
    if (sound) read_to_end(weir_dataset_info_of(dataset));
    bool described = fuzz_accepts(weir_dataset_to_json(dataset, 5, &description, &err));
    fuzz_require(described || !sound);
    json_decref(description);
    weir_train_options options = fuzz_train_options("dense");
    bool trained = fuzz_accepts(fuzz_train(dataset, NULL, &options, &err));
    weir_dataset_close(dataset);
    return sound && trained;
}

const fuzz_target fuzz_shard = {"shard", prepare, attempt,
                                "table image array none regression classification float uint "
                                "number category date [] {} \"\" 1, \"w\", null"};
