"""A versioned, pickle-free file of named arrays under a JSON header.

The file is an uncompressed zip of ``header.json`` and one ``.npy`` member an
array, so ``numpy.load`` opens it too. Every member carries a checksum.
"""

import io
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..data import serial

FORMAT = 1
_PRODUCER = "quimb_att"
_HEADER = "header.json"
PLAIN_KINDS = "biufcSUmM"
# What zipfile, json and NumPy raise on bytes that they cannot make sense of.
_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

PathLike = str | os.PathLike[str]


def checked_target(path: PathLike) -> Path:
    """The file that ``path`` leads to, if one can be saved there."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot save to {path}: its folder is not writable.")
    return target


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write a file atomically: readers find the old content or the new.

    Parameters
    ----------
    path : str or path-like
        Used as given, with no suffix added. A symbolic link is followed.
    kind : str
        What the file holds, for the reader to dispatch on.
    header : mapping
        Anything that JSON can hold, and NumPy scalars. Tuples come back as lists.
    arrays : mapping of str to array
        NumPy arrays of numbers, booleans, text or dates.
    """
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in PLAIN_KINDS:
            raise TypeError(f"Cannot save {name!r}, an array of dtype {array.dtype}.")
    manifest = json.dumps(
        {
            "producer": _PRODUCER,
            "format": FORMAT,
            "kind": kind,
            "header": dict(header),
            "arrays": list(arrays),
        },
        default=serial.dump,
    )
    target = checked_target(path)
    draft = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _write_members(file, manifest, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _write_members(
    file: BinaryIO, manifest: str, arrays: Mapping[str, np.ndarray]
) -> None:
    # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), manifest)
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            with archive.open(info, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_archive(path: PathLike) -> tuple[str, dict[str, Any], dict[str, np.ndarray]]:
    """Read what `write_archive` wrote, in memory bounded by the file's size.

    Returns
    -------
    kind : str
    header : dict
    arrays : dict of str to numpy.ndarray

    Raises
    ------
    ValueError
        If the file is truncated, corrupted, foreign, or of a newer format.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive, os.fstat(file.fileno()).st_size)
                manifest = _read_manifest(archive)
                if manifest["format"] == FORMAT:
                    arrays = {
                        name: _parse_array(archive.read(f"{name}.npy"))
                        for name in manifest["arrays"]
                    }
                    return str(manifest["kind"]), dict(manifest["header"]), arrays
        except _DAMAGE as error:
            file.seek(0)
            start = file.read(128)
            ours = _HEADER.encode() in start and _PRODUCER.encode() in start
            fault = (
                "is truncated or corrupted"
                if ours
                else "was not saved by quimb_att, or is truncated or corrupted"
            )
            raise ValueError(f"{path} {fault} ({error}).") from error
    raise ValueError(
        f"{path} has format {manifest['format']}, which is newer than the format "
        f"{FORMAT} that this version reads: upgrade quimb_att."
    )


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed members")
    if sum(max(m.file_size, m.compress_size) for m in members) > file_size:
        raise ValueError("its members claim more bytes than it has")


def _read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    manifest = json.loads(archive.read(_HEADER))
    if manifest["producer"] != _PRODUCER:
        raise ValueError("it has another program's header")
    if type(manifest["format"]) is not int or manifest["format"] < 1:
        raise ValueError("it has no format number")
    if manifest["format"] == FORMAT:
        manifest["arrays"] = dict.fromkeys(manifest["arrays"])
    return manifest


def _parse_array(content: bytes) -> np.ndarray:
    # NumPy's own reader allocates whatever shape the member claims.
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in PLAIN_KINDS or not dtype.itemsize:
        raise ValueError(f"it has an array of dtype {dtype}")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError("an array's shape does not match its bytes")
    array = np.frombuffer(content, dtype, offset=stream.tell())
    array = array.reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="))
