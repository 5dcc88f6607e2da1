"""Receives the body of an HTTP request, within bounds however far it inflates."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from aiohttp import hdrs, web

from offramp.errors import InputError
from offramp.serving.tensors import MAX_REQUEST_BYTES
from offramp_vehicle.serving import front_intake

WINDOW_BITS = {"gzip": zlib.MAX_WBITS | 16, "deflate": zlib.MAX_WBITS}
"""zlib's names for the encodings."""
_PIECE_BYTES = 256_000


async def receive(request: web.Request, intake: front_intake.Intake) -> bytes:
    """Return the body. Raise InputError, Unanswered or an HTTP error as soon as it is clear that it cannot be taken."""
    stated_bytes = request.content_length or 0
    _check_size(stated_bytes)
    pieces = []
    size_bytes = 0
    try:
        async with asyncio.timeout(front_intake.ARRIVAL_S):
            async for piece in _pieces(request):
                pieces.append(piece)
                size_bytes += len(piece)
                intake.hold(len(piece))
                _check_size(size_bytes)
                intake.check_room(max(stated_bytes, size_bytes))
        return b"".join(pieces)
    except TimeoutError:
        raise front_intake.too_slow() from None
    except (zlib.error, web.RequestPayloadError):
        raise InputError("the request's body is damaged, or is not encoded as its headers say") from None
    finally:
        intake.release(size_bytes)
        pieces.clear()  # An error's traceback would keep them.


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_REQUEST_BYTES:
        cause = f"the request has over {MAX_REQUEST_BYTES:,} bytes"
        raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size_bytes, text=cause)


def _pieces(request: web.Request) -> AsyncIterator[bytes]:
    encoding = request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
    if encoding == "identity":
        return request.content.iter_any()
    if encoding not in WINDOW_BITS:
        raise web.HTTPUnsupportedMediaType(text="the request's Content-Encoding must be gzip or deflate")
    return _inflated(request.content.iter_any(), WINDOW_BITS[encoding])


async def _inflated(pieces: AsyncIterator[bytes], window_bits: int) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(window_bits)
    async for piece in pieces:
        while piece:
            yield inflater.decompress(piece, _PIECE_BYTES)
            if inflater.unused_data:
                raise zlib.error
            piece = inflater.unconsumed_tail
            await asyncio.sleep(0)
    yield inflater.flush()
    if not inflater.eof:
        raise zlib.error
