# SPDX-License-Identifier: MIT
"""Names the other formats that models come in, so that a sound file is not called damaged."""

from __future__ import annotations

import re

# This many bytes at the start of a file are enough to tell its format.
START_BYTES = 512

_CONVERT = "convert it to safetensors with the library that wrote it"
_UNPACK = "unpack it first"
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"

# The first pattern that matches decides. Each has the format's name, and what to do about it.
_STARTS = (
    (_TEXT + rb"version https?://", "a Git LFS pointer", "git lfs pull fetches the real file"),
    (rb"/annex/objects/", "a git-annex pointer", "git annex get fetches the real file"),
    (_TEXT + rb"(?i:<!doctype html|<html|<\?xml)", "an HTML or XML page", "download it again"),
    (rb"GGUF", "a GGUF file", _CONVERT),
    (rb"lmgg|fmgg|tjgg|algg", "a GGML file", _CONVERT),
    (rb"\x89HDF\r\n", "an HDF5 file", _CONVERT),
    (rb"\x93NUMPY", "a NumPy .npy file", "numpy.load() reads it"),
    (rb"....TFL3", "a TensorFlow Lite model", _CONVERT),
    (rb"....ET\d\d", "an ExecuTorch program", _CONVERT),
    (rb"\x08\x01\x12[^\0]", "a TensorFlow SavedModel", _CONVERT),
    (
        rb"\x08[\x02-\x20][\x12\x1a\x22\x32\x3a\x42][^\0]",
        "an ONNX model or a like protobuf",
        _CONVERT,
    ),
    (rb"(?:[\x81-\x8f]|\xde..)[\xa1-\xbf\xd9][ -~]", "a msgpack file, as Flax writes", _CONVERT),
    (rb"\x80[\x02-\x05][^\0]", "a Python pickle that torch.save() did not write", _CONVERT),
    (rb"[fp]trt", "a TensorRT engine", _CONVERT),
    (rb"PAR1", "a Parquet file", _CONVERT),
    (rb"ARROW1", "an Arrow file", _CONVERT),
    (rb"\x1f\x8b\x08", "compressed by gzip", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed by zstd", _UNPACK),
    (rb"\xfd7zXZ", "compressed by xz", _UNPACK),
    (rb"BZh\d", "compressed by bzip2", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb".{257}ustar *\0", "a tar archive", _UNPACK),
)
# The same for the name of any member of a ZIP archive.
_MEMBERS = (
    (r"[^/]*/constants\.pkl", "a TorchScript archive", "torch.jit.load() reads it"),
    (r"(?:[^/]*/)?archive_format", "a program from torch.export", "torch.export.load() reads it"),
    (r"model\.weights\.(?:h5|npz)", "a Keras model", _CONVERT),
    (r".*\.npy", "a NumPy .npz archive", "numpy.load() reads it"),
)
SUFFIXES = (".gguf", ".h5", ".hdf5", ".keras", ".msgpack", ".npy", ".npz", ".onnx", ".tflite")


class FormatError(ValueError):
    """The file may be sound, but the call cannot read it. The text follows the file's name."""


def _refusal(name: str, advice: str) -> FormatError:
    return FormatError(f"is {name}, and no safetensors or PyTorch file of tensors; {advice}")


def refuse_other_format(start: bytes) -> None:
    for pattern, name, advice in _STARTS:
        if re.match(pattern, start, re.S):
            raise _refusal(name, advice)


def refuse_other_archive(members: list[str], has_pickle: bool) -> None:
    for pattern, name, advice in _MEMBERS:
        if any(map(re.compile(pattern).fullmatch, members)):
            raise _refusal(name, advice)
    if not has_pickle:
        raise _refusal("a ZIP archive", _UNPACK)
