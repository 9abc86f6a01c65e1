"""Prints a PNG's pixels as nested Lua lists, once zlib has checked its sums."""

import struct
import sys
import zlib

with open(sys.argv[1], "rb") as file:
    data = file.read()
assert data[:8] == b"\x89PNG\r\n\x1a\n"
chunks, at = {}, 8
while at < len(data):
    (size,) = struct.unpack_from(">I", data, at)
    body = data[at + 4 : at + 8 + size]
    assert struct.unpack_from(">I", data, at + 8 + size) == (zlib.crc32(body),)
    chunks[body[:4]] = chunks.get(body[:4], b"") + body[4:]
    at += 12 + size
assert list(chunks)[0] == b"IHDR" and list(chunks)[-1] == b"IEND"

width, height, depth, kind = struct.unpack_from(">IIBB", chunks[b"IHDR"])
channels = {2: 3, 3: 1, 6: 4}[kind]
lines, stride = zlib.decompress(chunks[b"IDAT"]), 1 + width * channels
assert depth == 8 and len(lines) == height * stride and not any(lines[::stride])


def pixel(y, x):
    start = y * stride + 1 + x * channels
    cell = lines[start : start + channels]
    return list(chunks[b"PLTE"][3 * cell[0] :][:3] if kind == 3 else cell)


rows = [[pixel(y, x) for x in range(width)] for y in range(height)]
print(str(rows).replace("[", "{").replace("]", "}"))
