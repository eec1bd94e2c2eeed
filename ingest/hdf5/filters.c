/* The filters that a dataset's chunks need. libhdf5 has gzip and szip, and looks for plugins by
 * itself. LZF comes with every h5py but with no libhdf5, so it is supplied here. */
#include <errno.h>
#include <string.h>

#include "base/module.h"
#include "ingest/hdf5/dataset.h"
#include "ingest/modules/lzf.h"

enum { LZF_FILTER = 32000, LZF_CHUNK_BYTES_AT = 2 };

#define WAY_OUT "give weir.ingest the h5py dataset itself, or save it again with compression='gzip'"

static const weir_lzf_module *lzf; /* Set and used only while the library is entered. */

/* An H5Z_func_t. The chunk's size is among the parameters, but is too small for strings. */
static size_t decode_lzf(unsigned flags, size_t parameter_count, const unsigned *parameters,
                         size_t packed_bytes, size_t *chunk_bytes, void **chunk) {
    if (!(flags & H5Z_FLAG_REVERSE) || packed_bytes == 0) return 0;
    size_t hint_bytes = parameter_count > LZF_CHUNK_BYTES_AT ? parameters[LZF_CHUNK_BYTES_AT] : 0;
    for (size_t room_bytes = WEIR_MAX(hint_bytes, packed_bytes); room_bytes <= UINT_MAX;
         room_bytes *= 2) {
        void *room = H5allocate_memory(room_bytes, true);
        if (!room) return 0;
        size_t got_bytes =
            lzf->decompress(*chunk, (unsigned)packed_bytes, room, (unsigned)room_bytes);
        if (got_bytes > 0) {
            H5free_memory(*chunk);
            *chunk = room;
            *chunk_bytes = room_bytes;
            return got_bytes;
        }
        bool needs_room = errno == E2BIG;
        H5free_memory(room);
        errno = 0;
        if (!needs_room) break;
    }
    return 0;
}

static weir_status supply_lzf(const char *name, weir_error *err) {
    static const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, LZF_FILTER, .decoder_present = true,
                                        .name = "lzf", .filter = decode_lzf};
    lzf = weir_module_load(
        "weir_lzf", RTLD_LOCAL,
        "LZF needs liblzf (liblzf-dev on Debian and Ubuntu, liblzf on conda-forge)", WEIR_ERR_INPUT,
        err);
    if (lzf) return H5Zregister(&filter) >= 0 ? WEIR_OK : weir_hdf5_fail(name, err);
    weir_error_prefix(err, "%s: ", name);
    weir_error_add_line(err, "Or " WAY_OUT);
    return WEIR_ERR_INPUT;
}

weir_status weir_hdf5_find_filters(const weir_hdf5_dataset *dataset, hid_t creation,
                                   weir_error *err) {
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(creation, i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) > 0) continue;
        name[strcspn(name, ";")] = '\0'; /* hdf5plugin's go on with an address. */
        if (filter != LZF_FILTER)
            return weir_fail(
                err, WEIR_ERR_INPUT,
                "%s is compressed with filter %d%s, which this libhdf5 lacks; set HDF5_PLUGIN_PATH "
                "to a folder that has it, such as Python's hdf5plugin.PLUGIN_PATH, " WAY_OUT,
                dataset->name.text, filter, *name ? weir_path_of(" (%s)", name).text : "");
        WEIR_TRY(supply_lzf(dataset->name.text, err));
    }
    return WEIR_OK;
}
