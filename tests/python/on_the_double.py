"""A program for test_loader.py: the batches on a card are the host's, and stay so."""

import ctypes as c

import numpy as np

import weir


class Tensor(c.Structure):
    """DLTensor, as dlpack.h lays it out."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
    )


cuda = c.CDLL("libcuda.so.1")
c.pythonapi.PyCapsule_GetPointer.restype = c.POINTER(Tensor)
stream = c.c_void_p()
DEVICE_TO_HOST, NON_BLOCKING = 2, 1


def fetch(array):
    capsule = array.__dlpack__(stream=1)
    tensor = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), b"dltensor").contents
    assert (*tensor.device, tensor.code, tensor.bits) == (2, 1, 2, 32)
    host = np.empty(tensor.shape[: tensor.ndim], np.float32)
    to, source = c.c_void_p(host.ctypes.data), c.c_void_p(tensor.data)
    assert cuda.cudaMemcpyAsync(to, source, c.c_size_t(host.nbytes), DEVICE_TO_HOST, stream) == 0
    return host


def compare():
    keywords = {"batch": 16, "window": "400K"}
    expected = list(weir.Loader("numbered", **keywords))
    with weir.Loader("numbered", device="cuda:1", **keywords) as loader:
        assert loader.summary["plan"]["device_bytes"] > 5 * expected[0][0].nbytes
        kept = list(loader)
        assert (
            cuda.cudaSetDevice(1)
            == cuda.cudaStreamCreateWithFlags(c.byref(stream), NON_BLOCKING)
            == 0
        )
        for index, (x, _) in enumerate(expected):  # These reuse each other's memory.
            np.testing.assert_array_equal(fetch(loader.read(0, index)[0]), x)
    for batch, (x, y) in zip(kept, expected, strict=True):
        np.testing.assert_array_equal(fetch(batch[0]), x)
        np.testing.assert_array_equal(fetch(batch[1]), y)
    cuda.cudaStreamDestroy(stream)


compare()  # The double fails a process that leaks.
