"""Bytes in any common encoding, as UTF-8."""

import codecs
from collections.abc import Iterable, Iterator

from ..errors import UnreadableError


def as_utf8(chunks: Iterable[bytes], origin: str) -> Iterator[bytes]:
    """Chunks pass as they are while they are UTF-8. The first that is not decides the encoding."""
    decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")()
    recoding = False
    for index, chunk in enumerate(chunks):
        held = decoder.getstate()[0]
        try:
            if recoding or b"\0" in chunk[:4] or held or not chunk.isascii():
                text = decoder.decode(chunk)
                if not recoding and "\0" in text[:4]:
                    raise UnicodeError
                chunk = text.encode()
        except UnicodeError:
            if recoding:
                raise _not_text(origin) from None
            decoder, recoding = (
                codecs.getincrementaldecoder(_encoding(held + chunk, origin))(),
                True,
            )
            chunk = decoder.decode(held + chunk).encode()
        yield chunk.removeprefix(codecs.BOM_UTF8) if index == 0 else chunk
    if held := decoder.getstate()[0]:
        yield held.decode(_encoding(held, origin)).encode()


def _encoding(chunk: bytes, origin: str) -> str:
    from charset_normalizer import from_bytes

    # Tables look messy beside prose, and unlimited detection takes cp1252 for its neighbours.
    encodings = ["utf_16", "utf_16_le", "utf_16_be"] if b"\0" in chunk else ["cp1252"]
    best = from_bytes(chunk, cp_isolation=encodings, threshold=1e9).best()
    if best is None:
        raise _not_text(origin)
    return best.encoding


def _not_text(origin: str) -> UnreadableError:
    return UnreadableError(
        f"{origin or 'The body'} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
    )
