/* What every call of libhdf5 is made under. The library is not always built for threads, has locks
 * that a forked child must not inherit, and prints its errors unless told not to. */
#ifndef WEIR_STORE_HDF5_H
#define WEIR_STORE_HDF5_H

#include <hdf5.h>

#include "base/error.h"

/* Clears errno. False if the library could not start; leave it even so. They do not nest. */
bool weir_hdf5_enter(void);
void weir_hdf5_leave(void);

/* HDF5 may crash when it is refused memory, so try what it takes to begin or end a file first. */
weir_status weir_hdf5_check_room(weir_error *err);

/* Closes any kind of handle, once. One that is 0 or failed to open needs no closing. */
bool weir_hdf5_release(hid_t *id);

#endif
