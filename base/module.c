#include "base/module.h"

#include <errno.h>
#include <string.h>

weir_path weir_module_path(const char *name) {
    static const char anchor = 0;
    Dl_info holder;
    const char *slash = dladdr(&anchor, &holder) ? strrchr(holder.dli_fname, '/') : NULL;
    if (!slash) return weir_path_of("%s.so", name);
    return weir_path_of("%.*s/%s.so", (int)(slash - holder.dli_fname), holder.dli_fname, name);
}

/* glibc may report an allocation that failed as a file that is missing. */
static bool lacked_memory(const char *path, const char *complaint) {
    return strncmp(complaint, path, strlen(path)) == 0 && strstr(complaint, strerror(ENOENT)) &&
           weir_path_exists(path);
}

const void *weir_module_load(const char *name, int scope, const char *need, weir_status failure,
                             weir_error *err) {
    weir_path path = weir_module_path(name);
    void *handle = dlopen(path.text, RTLD_NOW | scope);
    if (!handle) {
        const char *complaint = dlerror();
        if (lacked_memory(path.text, complaint))
            (void)weir_fail_memory(err);
        else
            weir_error_set(err, failure, "%s, both to build weir and on the library path (%s)",
                           need, complaint);
        return NULL;
    }
    const char *const *release = dlsym(handle, name);
    if (release && strcmp(*release, WEIR_RELEASE) == 0) return release;
    weir_error_set(err, failure, "%s is not part of weir %s (build both together)", path.text,
                   WEIR_RELEASE);
    return NULL;
}
