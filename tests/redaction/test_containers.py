"""Archives and images still open once their secrets are masked."""

import io
import random
import struct
import tarfile
import zipfile
import zlib

import msgspec
import pytest

from casstore_redaction import Policy, layouts
from casstore_redaction.blocks import BLOCK

from .cases import fill
from .support import PASSWORD, TOKEN, streamed

POLICY = Policy()
KEY_ID = fill("«=AKIA»«b32:16»").text


class Pipe(io.BytesIO):
    """A zip written to a pipe has each member's checksum after its data."""

    def seek(self, *_):
        raise OSError


def zipped(files, file=io.BytesIO, zip64=False):
    with zipfile.ZipFile(packed := file(), "w") as archive:
        for name, data in files.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=zip64) as member:
                member.write(data)
    return packed.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def png(files):
    chunks = [b"IHDR" + bytes(13), *(b"tEXt%b\0%b" % (name.encode(), data) for name, data in files.items())]
    framed = (
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in [*chunks, b"IEND"]
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


PACKERS = {
    "zip": zipped,
    "piped zip": lambda files: zipped(files, Pipe),
    "zip64": lambda files: zipped(files, zip64=True),
    "tar": tarred,
    "png": png,
    "zip in zip": lambda files: zipped({"inner.zip": zipped(files)}),
    "piped zip in tar in zip": lambda files: zipped({"a.tar": tarred({"b.zip": zipped(files, Pipe)})}),
}


def masked(data):
    for secret in PASSWORD, TOKEN, KEY_ID:
        data = data.replace(secret.encode(), b"*" * len(secret))
    return data


@pytest.mark.parametrize("filler", [0, BLOCK - 600, BLOCK + 200_000])
@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_the_result_is_the_archive_of_the_masked_files(pack, filler):
    files = {
        "big": b"." * filler + f"\n{TOKEN}".encode(),
        ".env": f"DB_PASSWORD={PASSWORD}".encode().rjust(512, b"\n"),
        "id": KEY_ID.encode(),
        "clean": b"kept",
        TOKEN: b"named",
    }
    data, expected = pack(files), pack({masked(k.encode()).decode(): masked(v) for k, v in files.items()})
    result = POLICY.sanitize(data)
    assert result.data == expected
    assert streamed(POLICY, data, [7, BLOCK, 100_000]) == result
    assert POLICY.redact(expected) is expected


def test_a_member_too_large_to_hold_back_opens_by_the_directory():
    member = b"." * (6 * BLOCK) + f"\nDB_PASSWORD={PASSWORD}".encode()
    output = streamed(POLICY, zipped({"dump": member}), [BLOCK] * 5).data
    assert zipfile.ZipFile(io.BytesIO(output)).read("dump") == masked(member)


def test_noise_that_passes_for_messagepack_is_flattened_only_around_a_secret(monkeypatch):
    sizes, flatten = [], layouts.flatten_unaligned
    monkeypatch.setattr(layouts, "flatten_unaligned", lambda data: sizes.append(len(data)) or flatten(data))
    noise = random.Random(1).randbytes(3 * BLOCK)
    POLICY.redact(msgspec.msgpack.encode([noise]))
    assert 0 < sum(sizes) < BLOCK // 20
    packed = msgspec.msgpack.encode([noise[: BLOCK + 200_000], {"password": PASSWORD}, 7])
    assert POLICY.redact(packed) == masked(packed)


def test_a_stored_zip_opens(store):
    files = {".env": b"." * 2 * BLOCK + f"\nDB_PASSWORD={PASSWORD}".encode()}
    session = store.session("s")
    assert session.get(session.put(zipped(files))) == zipped({".env": masked(files[".env"])})
