#include "ingest/modules/lzf.h"

#include <lzf.h>

#include "base/module.h"

__attribute__((visibility("default")))
const weir_lzf_module weir_lzf = {WEIR_RELEASE, lzf_decompress};
