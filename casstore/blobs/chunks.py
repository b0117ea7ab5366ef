"""One chunk's bytes: zstd, then AES-GCM under a random key of its own."""

import os
import threading
from collections.abc import Sequence

import msgspec
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from casstore_index.blob import Chunk, Inline
from casstore_index.errors import StoreCorrupt
from casstore_index.keys import KEY_BYTES

Bytes = bytes | memoryview

# Each key seals one message, so the nonce need not vary.
_NONCE = bytes(12)
# Below this, a zstd frame's header outweighs what it saves.
_COMPRESSIBLE_BYTES = 96

_encode_node = msgspec.msgpack.Encoder().encode
_decode_node = msgspec.msgpack.Decoder(list[Chunk]).decode


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_content_size=True).compress
        self.compress_thoroughly = zstandard.ZstdCompressor(level=3, write_content_size=True).compress
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


class Sealed(msgspec.Struct, frozen=True, gc=False):
    """A chunk that has no place in a heap yet."""

    size: int
    newlines: int
    key: bytes
    ciphertext: bytes
    is_node: bool

    def at(self, offset: int) -> Chunk:
        return Chunk(self.size, self.newlines, offset, len(self.ciphertext), self.key, self.is_node)


def compress(data: bytes) -> bytes:
    return _codecs.compress(data)


def decompress(frame: bytes) -> bytes:
    return _codecs.decompressor.decompress(frame)


def make_inline(data: bytes) -> Inline:
    frame = _codecs.compress(data) if len(data) >= _COMPRESSIBLE_BYTES else data
    return Inline(len(data), frame if len(frame) < len(data) else data)


def open_inline(inline: Inline) -> bytes:
    return inline.data if len(inline.data) == inline.size else _codecs.decompressor.decompress(inline.data)


def count_newlines(data: bytes) -> int:
    """Faster than `count`, which looks at each byte with the GIL held, where `replace` uses memchr."""
    return len(data) - len(data.replace(b"\n", b""))


def seal_leaf(data: bytes, *, thorough: bool = False) -> Sealed:
    frame = (_codecs.compress_thoroughly if thorough else _codecs.compress)(data)
    return _seal(len(data), count_newlines(data), frame, is_node=False)


def seal_node(children: list[Chunk]) -> Sealed:
    size, newlines = sum(child.size for child in children), sum(child.newlines for child in children)
    return _seal(size, newlines, _encode_node(children), is_node=True)


def seal_again(leaf: Chunk, ciphertext: Bytes) -> Sealed:
    """The same leaf under a new key."""
    return _seal(leaf.size, leaf.newlines, _decrypt(leaf, ciphertext), is_node=False)


def open_node(node: Chunk, ciphertext: Bytes) -> list[Chunk]:
    return _decode_node(_decrypt(node, ciphertext))


def open_leaves(leaves: Sequence[Chunk], ciphertexts: Sequence[Bytes]) -> bytes:
    """The leaves' content, joined. One call decompresses them all, and so gives up the GIL once."""
    frames = list(map(_decrypt, leaves, ciphertexts))
    if len(frames) == 1:
        return _codecs.decompressor.decompress(frames[0])
    pieces = _codecs.decompressor.multi_decompress_to_buffer(frames)  # type: ignore[arg-type]
    return b"".join([pieces[index] for index in range(len(frames))])  # type: ignore[misc]


def open_leaves_into(target: memoryview, leaves: Sequence[Chunk], ciphertexts: Sequence[Bytes]) -> None:
    """Decompress straight into `target`, so that its page faults happen outside the GIL."""
    frames = b"".join(map(_decrypt, leaves, ciphertexts))
    with _codecs.decompressor.stream_reader(frames, read_across_frames=True) as reader:
        if reader.readinto(target) != len(target):
            raise StoreCorrupt("a chunk is shorter than its manifest says")


def _seal(size: int, newlines: int, plain: bytes, is_node: bool) -> Sealed:
    key = os.urandom(KEY_BYTES)
    return Sealed(size, newlines, key, AESGCM(key).encrypt(_NONCE, plain, None), is_node)


def _decrypt(chunk: Chunk, ciphertext: Bytes) -> bytes:
    try:
        return AESGCM(chunk.key).decrypt(_NONCE, ciphertext, None)
    except InvalidTag:
        raise StoreCorrupt("a chunk fails authentication") from None
