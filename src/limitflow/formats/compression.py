"""Files that are compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

from limitflow.foundation.errors import InputError
from limitflow.foundation.size_limits import SizeLimit

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ANY_COMPRESSION_BELOW = 50_000_000
DAMAGE = (zlib.error, lzma.LZMAError, EOFError, OSError)


def is_compressed(content: bytes) -> bool:
    return content.startswith(tuple(_OPENERS))


def opened(content: bytes) -> IO[bytes]:
    """Return a stream of what is in the bytes, compressed or not."""
    opener = next((opener for magic, opener in _OPENERS.items() if content.startswith(magic)), None)
    return opener(io.BytesIO(content)) if opener else io.BytesIO(content)


def decompressed(content: bytes, origin: object, *, first: int | None = None) -> bytes:
    """Return what is in compressed bytes, or only the `first` so many of it. Other bytes stay as they are."""
    if not is_compressed(content):
        return content
    try:
        with opened(content) as stream:
            if first:
                return stream.read(first)
            plain = io.BytesIO()
            while plain.write(stream.read(2**22)):
                SizeLimit.FILE_SIZE.enforce(plain.tell(), origin)
                check_compression(len(content), plain.tell(), origin)
            return plain.getvalue()
    except DAMAGE:
        raise InputError(
            f"{origin}: the compressed file is damaged or not whole. Download it again."
        ) from None


def check_compression(packed: int, unpacked: int, origin: object) -> None:
    if unpacked > _ANY_COMPRESSION_BELOW:
        SizeLimit.COMPRESSION.enforce(unpacked // max(packed, 1), origin)
