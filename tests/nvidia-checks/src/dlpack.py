"""Lends tensors to the guest library, which flips a bit of each byte in place.

The arguments are the library and a device. `cpu` needs only NumPy; `cuda` needs PyTorch and CuPy.
"""

import ctypes
import os
import re
import sys

os.environ["GPU_CACHE_BYTES"] = "0"  # So that the guest loads a compiler.
guest, device = ctypes.CDLL(sys.argv[1]), sys.argv[2]
guest.guest_flip.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_char_p]
guest.guest_flip.restype = ctypes.c_char_p
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
USED = b"used_dltensor_versioned"
BITS, FLIPPED = [0, 1, 1, 0, 1], [1, 0, 0, 1, 0]
failures = 0


def report(name, error):
    global failures
    failures += error is not None
    print(f"  ok      {name}" if error is None else f"  FAILED  {name}: {error}", flush=True)


def lend(tensor, byte_format):
    capsule = ctypes.py_object(tensor.__dlpack__(max_version=(1, 1)))
    raw = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    ctypes.pythonapi.PyCapsule_SetName(capsule, USED)
    return guest.guest_flip(device.encode(), raw, byte_format.encode())


def check(name, memory, view=None, byte_format="None"):
    """Lends `memory`, which holds `BITS` as bytes, as the type `view`."""
    error = lend(memory if view is None else memory.view(view), byte_format)
    report(name, error or (None if memory.tolist() == FLIPPED else memory.tolist()))


def copies(stem):
    with open("/proc/self/maps") as maps:
        return set(re.findall(rf"/\S*/{stem}(?:-[0-9a-f]+)?\.so\S*", maps.read()))


if device == "cpu":
    import numpy

    check("bytes", numpy.array(BITS, "u1"))
    check("bool", numpy.array(BITS, "u1"), bool, "Some(Bool)")
else:
    import torch

    def made(**where):
        tensor = torch.tensor(BITS, dtype=torch.uint8, **where)
        torch.cuda.synchronize()
        return tensor

    made(device="cuda")
    before = {stem: copies(stem) for stem in ["libcuda", "libnvrtc"]}
    check("bool", made(device="cuda"), torch.bool, "Some(Bool)")
    check("e4m3", made(device="cuda"), torch.float8_e4m3fn, "Some(E4m3Fn)")
    check("e5m2", made(device="cuda"), torch.float8_e5m2, "Some(E5m2)")
    check("pinned", made().pin_memory())
    refusal = lend(made(), "None") or b"it was imported"
    report("pageable is refused", None if b"neither pinned" in refusal else refusal)
    for stem, had in before.items():
        now = copies(stem)
        report(f"no second {stem} beside {sorted(had)}", now if had and now != had else None)

    import cupy

    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed = cupy.array(BITS, "u1")
    cupy.cuda.runtime.deviceSynchronize()
    check("managed", managed)

sys.exit(failures > 0)
