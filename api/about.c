/* What this library and this machine are. */
#include "api/api.h"
#include "kernels/inventory.h"

const char *weir_version(void) { return WEIR_VERSION; }

weir_status weir_devices(weir_summary **summary, weir_error *err) {
    return weir_summary_make(summary, weir_devices_describe(), err);
}
