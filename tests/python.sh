#!/bin/bash
# The Python example's allocator works, and keeps a block for as long as it is used.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

python3 -c 'import ctypes, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null ||
	skip "it needs Python 3.9 or later, with ctypes"
[[ $(nm -D .libs/libgputopo.so) != *" U __"[at]san_* ]] ||
	skip "Python cannot load a library that is built with a sanitizer"
export LD_LIBRARY_PATH=$PWD/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PYTHONPATH=$srcdir/examples/python${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1

BACKEND=host python3 "$srcdir/tests/python/test_pinned.py" || fail "on the host"
exits 1 "it needs PyTorch or CuPy" python3 -E -S -B "$srcdir/examples/python/compare.py"

[[ $(./gpu-topo --version) == *", CUDA"* ]] || exit 0
use_fake_driver
# Without site-packages: the fake driver has too little for PyTorch and CuPy.
BACKEND=cuda python3 -S "$srcdir/tests/python/test_pinned.py" || fail "on the fake driver"
