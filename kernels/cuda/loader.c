/* Finding the CUDA module. This file is part of the library and needs no CUDA toolkit. The driver
 * is asked first, so that a machine without a GPU never pays for loading cuBLAS. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "kernels/cuda/module.h"

/* From cuda.h; the driver's interface never changes them. */
enum { DRIVER_SUCCESS = 0, DRIVER_IS_STUB = 34, DRIVER_HAS_NO_DEVICE = 100 };

static weir_status start_driver(weir_error *err) {
    /* Never closed: the driver starts threads of its own. */
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    int (*start)(unsigned flags) = NULL;
    if (driver) *(void **)&start = dlsym(driver, "cuInit");
    int result = start ? start(0) : DRIVER_IS_STUB;
    if (result == DRIVER_SUCCESS) return WEIR_OK;
    if (result == DRIVER_IS_STUB)
        return weir_fail(err, WEIR_ERR_DEVICE, "no NVIDIA driver is installed");
    if (result != DRIVER_HAS_NO_DEVICE)
        return weir_fail(err, WEIR_ERR_DEVICE,
                         "the NVIDIA driver does not start (CUDA error %d; see nvidia-smi)",
                         result);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible) return weir_fail(err, WEIR_ERR_DEVICE, "the NVIDIA driver finds no GPU");
    return weir_fail(err, WEIR_ERR_DEVICE, "CUDA_VISIBLE_DEVICES='%s' names no GPU", visible);
}

static weir_path module_path(void) {
    const char *named = getenv("WEIR_CUDA_MODULE");
    return named && *named ? weir_path_of("%s", named) : weir_module_path("weir_cuda");
}

weir_status weir_cuda_load(const weir_cuda_module **module, weir_error *err) {
    WEIR_TRY(start_driver(err));
    weir_path path = module_path();
    void *handle = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!handle && !weir_path_exists(path.text))
        return weir_fail(err, WEIR_ERR_DEVICE,
                         "the CUDA module %s is missing (build weir where nvcc is on the PATH)",
                         path.text);
    if (!handle)
        return weir_fail(err, WEIR_ERR_DEVICE,
                         "the CUDA module does not load (%s; is CUDA's lib64 in LD_LIBRARY_PATH?)",
                         dlerror());
    const weir_cuda_module *found = dlsym(handle, "weir_cuda");
    if (!found || strcmp(found->release, WEIR_RELEASE) != 0 || found->layout != WEIR_CUDA_LAYOUT)
        return weir_fail(err, WEIR_ERR_DEVICE,
                         "%s is not the CUDA module of this build of weir %s (build both together)",
                         path.text, WEIR_RELEASE);
    *module = found;
    return WEIR_OK;
}
