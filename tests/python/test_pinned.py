# SPDX-License-Identifier: MIT
"""The Python example's allocator, on the back end that BACKEND names."""

import ctypes
import errno
import os
import unittest
from importlib import import_module
from importlib.util import find_spec

from pinned import Pinned, library

SIZE = 3 << 20
KIND_PINNED = 1


class PointerInfo(ctypes.Structure):
    _fields_ = [
        ("kind", ctypes.c_int),
        ("is_ours", ctypes.c_int),
        ("base", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("numa_node", ctypes.c_int),
        ("placement", ctypes.c_int),
    ]


class PinnedTest(unittest.TestCase):
    pinned = Pinned(backend=os.environ["BACKEND"])

    def pinned_bytes(self, address: int) -> int:
        """The size of the live, pinned allocation there, or 0."""
        info = PointerInfo()
        library.gputopo_pointer_get_info(
            self.pinned.device,
            ctypes.c_void_p(address),
            ctypes.byref(info),
            ctypes.c_size_t(ctypes.sizeof(info)),
        )
        return int(info.size) if info.is_ours and info.kind == KIND_PINNED else 0

    def test_a_block_lives_as_long_as_a_view_of_it(self) -> None:
        block = self.pinned.allocate(SIZE)
        address, view = ctypes.addressof(block), memoryview(block).cast("B")[-4:]
        del block
        view[:] = b"last"
        self.assertEqual(ctypes.string_at(address + SIZE - 4, 4), b"last")
        self.assertEqual(self.pinned_bytes(address), SIZE)
        del view
        self.assertEqual(self.pinned_bytes(address), 0)

    def test_sizes_at_the_edges(self) -> None:
        self.assertEqual(len(self.pinned.allocate(0)), 0)
        self.assertRaises(ValueError, self.pinned.allocate, -1)
        self.assertRaises(OverflowError, self.pinned.allocate, (1 << 64) + 1)
        with self.assertRaises(OSError) as caught:
            self.pinned.allocate(1 << 46)
        self.assertEqual(caught.exception.errno, errno.ENOMEM)

    def test_an_error_has_the_library_s_message(self) -> None:
        self.assertRaisesRegex(OSError, "abacus", Pinned, backend="abacus")

    @unittest.skipUnless(find_spec("torch"), "it needs PyTorch")
    def test_a_block_lives_as_long_as_a_tensor(self) -> None:
        torch = import_module("torch")
        tensor = self.pinned.tensor((3, SIZE // 12), torch.float32)
        address, row = tensor.data_ptr(), tensor[2]
        del tensor
        self.assertEqual(self.pinned_bytes(address), SIZE)
        del row
        self.assertEqual(self.pinned_bytes(address), 0)
        self.assertEqual(self.pinned.tensor((0, 5), torch.int64).shape, (0, 5))

    @unittest.skipUnless(find_spec("cupy"), "it needs CuPy")
    def test_a_block_lives_as_long_as_an_array(self) -> None:
        import_module("cupy").cuda.set_pinned_memory_allocator(self.pinned.for_cupy)
        array = import_module("cupyx").empty_pinned((3, SIZE // 12), "float32")
        address, row = array.ctypes.data, array[2]
        del array
        self.assertEqual(self.pinned_bytes(address), SIZE)
        del row
        self.assertEqual(self.pinned_bytes(address), 0)


if __name__ == "__main__":
    unittest.main(verbosity=2)
