#include "base/module.h"

#include <string.h>

weir_path weir_module_path(const char *name) {
    static const char anchor = 0;
    Dl_info holder;
    const char *slash = dladdr(&anchor, &holder) ? strrchr(holder.dli_fname, '/') : NULL;
    if (!slash) return weir_path_of("%s.so", name);
    return weir_path_of("%.*s/%s.so", (int)(slash - holder.dli_fname), holder.dli_fname, name);
}

const void *weir_module_load(const char *name, int scope, const char *need, weir_status failure,
                             weir_error *err) {
    weir_path path = weir_module_path(name);
    void *handle = dlopen(path.text, RTLD_NOW | scope);
    if (!handle) {
        weir_error_set(err, failure, "%s, both to build weir and on the library path (%s)", need,
                       dlerror());
        return NULL;
    }
    const char *const *release = dlsym(handle, name);
    if (release && strcmp(*release, WEIR_RELEASE) == 0) return release;
    weir_error_set(err, failure, "%s is not part of weir %s (build both together)", path.text,
                   WEIR_RELEASE);
    return NULL;
}
