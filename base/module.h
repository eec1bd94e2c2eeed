/* Loading the modules that keep large or rare libraries out of weir's own. A module NAME.so exports
 * one symbol, NAME: a table of functions that starts with its release, WEIR_RELEASE. */
#ifndef WEIR_BASE_MODULE_H
#define WEIR_BASE_MODULE_H

#include <dlfcn.h>

#include "base/file.h"

/* NAME.so, in the folder of the shared object that calls this. */
weir_path weir_module_path(const char *name);

/* The module's table; or NULL, with `failure` and a message that starts with `need`. `scope` is
 * RTLD_LOCAL or RTLD_GLOBAL. The module stays loaded, and any thread may ask for it again. */
const void *weir_module_load(const char *name, int scope, const char *need, weir_status failure,
                             weir_error *err);

#endif
