#include "store/hdf5.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/fork.h"

enum { HEAP_BYTES = 2 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t callers_printer;
static void *callers_printer_data;

bool weir_hdf5_enter(void) {
    weir_fork_lock(&lock);
    H5dont_atexit(); /* Its exit handler crashes on a file that failed to close. */
    errno = 0;
    if (H5Eget_auto2(H5E_DEFAULT, &callers_printer, &callers_printer_data) < 0) return false;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    errno = 0;
    return true;
}

void weir_hdf5_leave(void) {
    H5Eset_auto2(H5E_DEFAULT, callers_printer, callers_printer_data);
    weir_fork_unlock(&lock);
}

weir_status weir_hdf5_check_room(weir_error *err) {
    void *room = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return weir_fail_memory(err);
    munmap(room, HEAP_BYTES);
    return WEIR_OK;
}

bool weir_hdf5_release(hid_t *id) {
    bool closed = *id <= 0 || H5Idec_ref(*id) >= 0;
    *id = 0;
    return closed;
}
