"""Bytes as UTF-8."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..errors import InputError, UnreadableError
from .table import FileOptions
from .values import ANONYMOUS_ROWS

_LIKELY = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NOT_ASCII = re.compile(rb"[^\r\n,;\t]{0,20}[\x80-\xff][^\r\n,;\t]{0,20}")


def codec_name(encoding: str) -> str:
    """Python's name for a text encoding."""
    try:
        "a".encode(encoding)
        if (name := codecs.lookup(encoding).name) not in ("idna", "punycode"):  # for host names
            return name
    except (LookupError, ValueError):
        pass
    raise InputError(f"{encoding[:40]!r} is not a text encoding, such as utf-8, cp1251 or gbk")


def as_utf8(
    chunks: Iterable[bytes], origin: str, options: FileOptions, notes: list[str]
) -> Iterator[bytes]:
    """The chunks in UTF-8. Without a stated encoding, the first that is not ASCII decides it."""
    name = options.encoding and codec_name(options.encoding)
    decoder = None
    for index, chunk in enumerate(chain(chunks, [b""])):
        if name or b"\0" in chunk[:4] or not chunk.isascii():
            name = name or _identify(chunk, origin, options.usual_encoding, notes)
            decoder = decoder or codecs.getincrementaldecoder(name)()
            try:
                text = decoder.decode(chunk, not chunk)
                chunk = (text.removeprefix("\ufeff") if index == 0 else text).encode()
            except UnicodeError as error:
                start = max(getattr(error, "start", 0) - 20, 0)
                raise _not_text(origin, name, chunk[start:]) from None
        if chunk:
            yield chunk


def _identify(chunk: bytes, origin: str, usual: str | None, notes: list[str]) -> str:
    """UTF-8 if the bytes are valid as that, then a known encoding, and else the library's guess.

    The library is not asked about UTF-8: it refuses a chunk that ends within a character, and
    beside a known encoding such as GBK it can prefer that one.
    """
    if b"\0" not in chunk[:4]:
        try:
            codecs.utf_8_decode(chunk, "strict", False)
            return "utf-8"
        except UnicodeError:
            is_marked = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if usual and not is_marked and (name := codec_name(usual)) != "utf-8":
                return name
    from charset_normalizer import from_bytes

    best = from_bytes(chunk, cp_isolation=_LIKELY, threshold=0.5, steps=20).best()
    if best is None:
        raise _not_text(origin, "UTF-8, UTF-16 or Windows-1252", chunk)
    if best.encoding == "cp1252":  # other code pages, such as Polish and Turkish, look the same
        cells = _odd_cells(chunk)
        letters = (bytes([byte]) for byte in b"".join(cells) if byte > 127)
        common = [cell for cell, count in cells.items() if count >= ANONYMOUS_ROWS]
        sample = _quote(common or dict.fromkeys(letters), "cp1252")
        notes.append(
            f"The text was read as Windows-1252, as in {sample}. If that is "
            f"garbled, name its encoding with {'--encoding' if origin else 'charset='}."
        )
    return best.encoding


def _odd_cells(chunk: bytes) -> Counter[bytes]:
    """The first cells that are not ASCII, with their counts."""
    start = max(chunk.decode("ascii", "replace").find("\ufffd") - 20, 0)
    return Counter(_NOT_ASCII.findall(chunk, start, start + 10_000))


def _quote(cells: Iterable[bytes], encoding: str) -> str:
    return ", ".join(repr(cell.decode(encoding, "replace")) for cell in islice(cells, 3))


def _not_text(origin: str, encodings: str, chunk: bytes) -> UnreadableError:
    fault = f"is not text in {encodings}, near {_quote(_odd_cells(chunk) or [chunk[:20]], 'utf-8')}"
    if not origin:
        return UnreadableError(f"The body {fault}; send UTF-8, or a charset in its Content-Type")
    return UnreadableError(
        f"{origin} {fault}", remedy="name its encoding with --encoding, such as cp1251 or gbk"
    )
