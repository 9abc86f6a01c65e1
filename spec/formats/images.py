"""Pillow's half of the specs of images: images.py write FOLDER | read FILE.

`write` makes images, each with the pixels that it should give in NAME.npy, and
prints their names. `read` prints a PNG's pixels as nested Lua lists.
"""
import itertools
import struct
import sys
import zlib

import numpy as np
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

RANDOM = np.random.default_rng(1)
SHAPE = (21, 35)
# The first row and column of each pass of an interlaced PNG, and its steps.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2),
         (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(name, data):
    crc = zlib.crc32(name + data)
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", crc)


def encode_png(samples, bits, kind, interlaced=0, before=b"", after=b""):
    """Writes also the kinds of PNG that Pillow cannot."""
    lines = b""
    for y, x, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across]:
            digits = np.unpackbits(row.astype(">u2").ravel().view("u1"))
            lines += b"\0" + np.packbits(digits.reshape(-1, 16)[:, -bits:]).tobytes()
    size = samples.shape[1::-1]
    header = struct.pack(">II5B", *size, bits, kind, 0, 0, interlaced)
    return (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before
            + chunk(b"IDAT", zlib.compress(lines)) + after + chunk(b"IEND", b""))


def every_kind_of_png():
    kinds = [(0, 1, (1, 2, 4, 8, 16)), (2, 3, (8, 16)), (3, 1, (1, 2, 4, 8)),
             (4, 2, (8, 16)), (6, 4, (8, 16))]
    for kind, channels, depths in kinds:
        transparent = (0, 1) if kind < 4 else (0,)
        for bits, interlaced, clear in itertools.product(depths, (0, 1), transparent):
            samples = RANDOM.integers(2**bits, size=SHAPE + (channels,))
            top, chunks = 65535 if bits == 16 else 255, b""
            if kind == 3:
                colors = RANDOM.integers(256, size=(2**bits, 4), dtype="u1")
                chunks = chunk(b"PLTE", colors[:, :3].tobytes())
                want, alpha = np.split(colors[samples[..., 0]], [3], 2)
                key = colors[:, 3]
            else:
                want, key = samples * (top // (2**bits - 1)), samples[0, 0].astype(">u2")
                alpha = top * (samples != key).any(2, keepdims=True)
            if clear:
                chunks += chunk(b"tRNS", key.tobytes())
                want = np.dstack([want, alpha])
            yield (f"{kind}-{bits}-{interlaced}-{clear}.png",
                   encode_png(samples, bits, kind, interlaced, chunks),
                   want.squeeze().astype("u2" if bits == 16 else "u1"))


def exif_of(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "A camera", 0x112: orientation, 0x132: "2024:01:02 03:04:05"})
    return exif.tobytes()


def saved_by_pillow():
    photo = Image.fromarray(RANDOM.integers(256, size=(4, 6, 3), dtype="u1"))
    photo = photo.resize(SHAPE[::-1], Image.BICUBIC)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "é" * 999, zip=True)
    text.add(b"gAMA", struct.pack(">I", 100000))
    others = [photo.rotate(180)]
    for mode in "1", "L", "LA", "P", "RGB", "RGBA":
        yield f"{mode}.png", photo.convert(mode), {}
    yield "deep.png", Image.fromarray(RANDOM.integers(65536, size=SHAPE, dtype="u2")), {}
    yield "metadata.PNG", photo, dict(pnginfo=text, icc_profile=profile, dpi=(72, 72))
    yield "animated.png", photo, dict(save_all=True, append_images=others)
    yield "really_png.jpg", photo, dict(format="PNG")
    for mode, progressive in itertools.product(("L", "RGB", "CMYK"), (0, 1)):
        yield f"{mode}-{progressive}.jpg", photo.convert(mode), dict(progressive=progressive)
    inks = RANDOM.integers(256, size=SHAPE + (4,), dtype="u1").tobytes()
    yield "CMYK-black.jpg", Image.frombytes("CMYK", SHAPE[::-1], inks), {}
    for subsampling in range(3):
        yield f"chroma-{subsampling}.jpeg", photo, dict(subsampling=subsampling)
    yield "restarts.jpg", photo, dict(restart_marker_blocks=2, optimize=True)
    yield "metadata.JPG", photo, dict(
        icc_profile=profile, comment="é", xmp=b"<x:xmpmeta/>", exif=exif_of(6))
    yield "stereo.jpg", photo, dict(format="MPO", save_all=True, append_images=others)
    for n, ending in itertools.product(range(10), ("jpg", "png")):
        yield f"turned-{n}.{ending}", photo, dict(exif=exif_of(n, "<>"[n % 2]))
    yield "turned-grey.jpg", photo.convert("L"), dict(exif=exif_of(8))
    yield "turned-row.png", photo.crop((0, 0, 9, 1)), dict(exif=exif_of(6))


def pixels_of(image):
    plain = {"1": "L", "P": "RGB", "CMYK": "RGB"}.get(image.mode)
    pixels = np.asarray(image.convert(plain) if plain else image)
    return pixels.astype("u2") if image.mode == "I" else pixels


def write(folder):
    def expect(name, pixels):
        np.save(f"{folder}/{name}.npy", pixels)
        print(name)

    grey = RANDOM.integers(256, size=SHAPE, dtype="u1")
    late = encode_png(grey, 8, 0, after=chunk(b"eXIf", exif_of(3)[6:]))
    for name, data, want in [*every_kind_of_png(), ("late.png", late, grey[::-1, ::-1])]:
        with open(f"{folder}/{name}", "wb") as file:
            file.write(data)
        expect(name, want)
    for name, image, options in saved_by_pillow():
        image.save(f"{folder}/{name}", **options)
        expect(name, pixels_of(ImageOps.exif_transpose(Image.open(f"{folder}/{name}"))))
    for kind in "BMP", "GIF", "TIFF", "WEBP":
        Image.new("RGB", (2, 2)).save(f"{folder}/{kind}.jpg", kind)
    # These headers claim more than their files hold.
    for name, side in ("empty", 2**14), ("huge", 2**14 + 1):
        data = encode_png(grey, 8, 0)
        with open(f"{folder}/{name}.png", "wb") as file:
            header = chunk(b"IHDR", struct.pack(">II", side, side) + data[24:29])
            file.write(data[:8] + header + data[33:])
    # Pillow may have a libjpeg of its own, of another version than the system's.
    with open("/proc/self/maps") as maps, open(f"{folder}/libjpeg", "w") as file:
        file.write([line.split()[-1] for line in maps if "/libjpeg" in line][0])


def read(path):
    """Pillow skips some checksums, so each is checked here first."""
    with open(path, "rb") as file:
        data = file.read()[8:]
    deflated = b""
    while data:
        size, name = struct.unpack_from(">I4s", data)
        assert data.startswith(chunk(name, data[8:8 + size]))
        deflated += data[8:8 + size] if name == b"IDAT" else b""
        data = data[12 + size:]
    zlib.decompress(deflated)
    print(str(pixels_of(Image.open(path)).tolist()).replace("[", "{").replace("]", "}"))


{"write": write, "read": read}[sys.argv[1]](sys.argv[2])
