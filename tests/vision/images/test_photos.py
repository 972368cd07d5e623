import os
import random
import struct
from importlib.resources import files
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base
from pillow_heif import register_heif_opener

from vrd.errors import VrdError
from vrd.vision.images import photos
from vrd.vision.images.photos import (
    compute_photo_id,
    find_photos,
    normalize_image,
    open_photo,
    read_photo,
    read_photo_size,
)

register_heif_opener()  # to save test files

QUADRANT_COLORS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 250]]], np.uint8)
UPRIGHT = QUADRANT_COLORS.repeat(32, 0).repeat(48, 1)
PIXELS_BY_ORIENTATION = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}
FILE_NAMES = ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif", "a.heic"]


def assert_upright(path):
    for source in (path, read_photo(path)):
        photo = open_photo(source, reduced=True)
        assert read_photo_size(source) == photo.size == (96, 64)
        np.testing.assert_allclose(np.asarray(normalize_image(photo))[16::32, 24::48], QUADRANT_COLORS, atol=12)


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize("orientation", PIXELS_BY_ORIENTATION)
def test_exif_orientation_is_applied_once(name, orientation, tmp_path):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    Image.fromarray(PIXELS_BY_ORIENTATION[orientation]).save(tmp_path / name, exif=exif.tobytes())
    assert_upright(tmp_path / name)


def build_exif(*entries):
    tags = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + tags + bytes(4)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", FILE_NAMES[:3])
@pytest.mark.parametrize(
    ("orientation", "exif"),
    [
        (1, b"Exif\0\0nonsense"),
        (1, build_exif((Base.Orientation, 3, 1, 77))),
        (1, build_exif((Base.Orientation, 3, 1, 6))[:20]),
        (6, build_exif((Base.Orientation, 3, 1, 6), (Base.XResolution, 2, 3, 0x6261), (IFD.Exif, 4, 1, 9999))),
    ],
    ids=["invalid header", "invalid orientation", "truncated", "other invalid tags"],
)
def test_photo_with_corrupt_exif_is_read(name, orientation, exif, tmp_path):
    Image.fromarray(PIXELS_BY_ORIENTATION[orientation]).save(tmp_path / name, exif=exif)
    assert_upright(tmp_path / name)


@pytest.mark.parametrize("image_format", ["GIF", "WEBP", "PNG", "MPO", "TIFF", "HEIF"])
def test_first_frame_is_read_regardless_of_suffix(image_format, tmp_path):
    Image.fromarray(UPRIGHT).save(
        tmp_path / "a.JPG", image_format, save_all=True, append_images=[Image.new("RGB", (96, 64))]
    )
    assert_upright(tmp_path / "a.JPG")


@pytest.mark.parametrize(
    ("name", "mode", "color", "gray_level"),
    [
        ("grey.png", "L", 100, 100),
        ("deep.png", "I;16", 100 * 257, 100),
        ("deep.tif", "I;16B", 100 * 257, 100),
        ("long.tif", "I", 100 * 257, 100),
        ("float.tif", "F", 100 / 255, 100),
        ("float.tif", "F", 100, 100),
        ("fax.tif", "1", 1, 255),
        ("clear.png", "LA", (0, 155), 100),
        ("print.jpg", "CMYK", (0, 0, 0, 155), 100),
        ("print.tif", "CMYK", (0, 0, 0, 155), 100),
        ("clear.png", "RGBA", (0, 0, 0, 0), 255),
        ("palette.gif", "L", 100, 100),
    ],
)
def test_every_mode_is_converted_to_8bit_rgb(name, mode, color, gray_level, tmp_path):
    Image.new(mode, (8, 8), color).save(tmp_path / name)
    np.testing.assert_allclose(open_photo(tmp_path / name), np.full((8, 8, 3), gray_level), atol=1)


def test_find_photos_skips_duplicates_hidden_files_drawings_and_other_types(tmp_path):
    (tmp_path / "deeper").mkdir()
    for name in ["b.JPG", "deeper/ä ü.png", "notes.txt", "._b.JPG", "b.graph.jpg"]:
        (tmp_path / name).touch()
    assert [path.name for path in find_photos([tmp_path, tmp_path / "b.JPG"])] == ["b.JPG", "ä ü.png"]


def test_directory_without_photos_raises_error(tmp_path):
    with pytest.raises(VrdError, match="contains no photos"):
        find_photos([tmp_path])


@pytest.mark.parametrize(("size", "decoded"), [((3000, 1999), (3000, 1999)), ((3000, 2000), (1500, 1000))])
@pytest.mark.parametrize("name", ["a.jpg", "a.bmp"])
def test_only_large_photo_is_downscaled(name, size, decoded, tmp_path):
    Image.new("L", size).save(tmp_path / name)
    assert open_photo(tmp_path / name, reduced=True).size == decoded


def test_color_profile_is_applied_unless_srgb_or_corrupt(tmp_path):
    photo, srgb = Image.open(files("skimage") / "data/coffee.png"), ImageCms.createProfile("sRGB")
    adobe = Image.open(files("skimage") / "data/rocket.jpg").info["icc_profile"]
    wide_gamut = ImageCms.profileToProfile(photo, srgb, BytesIO(adobe))
    wide_gamut.save(tmp_path / "wide.tif", icc_profile=adobe)
    unconverted_error, converted_error = (
        np.abs(np.asarray(image, int) - photo).mean() for image in (wide_gamut, open_photo(tmp_path / "wide.tif"))
    )
    assert converted_error < 1 < 5 < unconverted_error
    for profile in (Image.open(files("skimage") / "data/astronaut.png").info["icc_profile"], adobe[:200]):
        photo.save(tmp_path / "usual.tif", icc_profile=profile)
        assert open_photo(tmp_path / "usual.tif").tobytes() == photo.tobytes()


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", [*FILE_NAMES, "a.gif", "a.bmp"])
def test_randomly_corrupted_file_is_read_or_reported(name, tmp_path):
    exif, rng, path = build_exif((Base.Orientation, 3, 1, 6)), random.Random(0), tmp_path / name
    Image.fromarray(UPRIGHT).save(path, exif=exif)
    original, rejected_count = path.read_bytes(), 0
    for _ in range(40):
        content = bytearray(original[: rng.choice([len(original), rng.randrange(1, len(original))])])
        content[rng.randrange(min(len(content), 400))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            assert open_photo(read_photo(path), reduced=True).mode == "RGB"
        except VrdError as error:
            rejected_count += str(error).startswith(str(path))
    assert rejected_count


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_limits_accept_200_megapixels_and_reject_from_header(tmp_path):
    Image.new("L", (8, 8)).save(path := tmp_path / "a.bmp")
    original = path.read_bytes()

    def write_header_size(width, height):
        path.write_bytes(original[:18] + struct.pack("<ii", width, height) + original[26:])
        return path

    assert read_photo_size(write_header_size(16320, 12240)) == (16320, 12240)
    for side in (23_000, 60_000):
        with pytest.raises(VrdError, match="limit of 500 megapixels"):
            read_photo(write_header_size(side, side))
    os.truncate(write_header_size(8, 8), photos.MAX_PHOTO_BYTES + 1)
    with pytest.raises(VrdError, match="limit of 2 GB"):
        read_photo(path)


@pytest.mark.parametrize(
    ("name", "image_format", "cause"), [("a.NEF", "TIFF", "raw file"), ("a.jpg", "EPS", "not a photo")]
)
def test_raw_and_postscript_files_are_rejected(name, image_format, cause, tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / name, image_format)
    with pytest.raises(VrdError, match=cause):
        read_photo(tmp_path / name)


@pytest.mark.skipif(os.geteuid() == 0, reason="root ignores file permissions")
def test_unreadable_files_and_directories_are_reported(tmp_path):
    (tmp_path / "a.jpg").touch(0)
    (tmp_path / "locked").mkdir(0)
    found = find_photos([tmp_path])
    assert [path.name for path in found] == ["a.jpg", "locked"]
    for path in found:
        with pytest.raises(VrdError, match="Permission denied"):
            read_photo(path)
    (tmp_path / "locked").chmod(0o700)


@pytest.mark.parametrize(
    ("tags", "taken"),
    [
        ({Base.DateTimeOriginal: "2024:05:06 07:08:09"}, "2024-05-06T07:08:09"),
        (
            {Base.DateTimeOriginal: "2024:05:06 07:08:09", Base.OffsetTimeOriginal: "-03:30"},
            "2024-05-06T07:08:09-03:30",
        ),
        ({Base.DateTimeOriginal: "2024-05-06T07:08:09\0", Base.OffsetTimeOriginal: "   :  "}, "2024-05-06T07:08:09"),
        (
            {Base.DateTimeOriginal: "0000:00:00 00:00:00", Base.DateTimeDigitized: "2001:02:03 04:05:06"},
            "2001-02-03T04:05:06",
        ),
        ({Base.DateTimeOriginal: "2024:13:45 07:08:09"}, None),
        ({}, None),
    ],
)
def test_capture_time_is_iso_8601_or_none(tags, taken, tmp_path):
    exif = Image.Exif()
    exif[Base.DateTime] = "2030:01:01 00:00:00"  # the modification time
    exif.get_ifd(IFD.Exif).update(tags)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert read_photo(tmp_path / "a.jpg").taken == taken


def test_photo_id_depends_on_content(tmp_path):
    ids = set()
    for side in (8, 9):
        Image.new("RGB", (side, side)).save(tmp_path / "a.bmp")
        ids |= {compute_photo_id(tmp_path / "a.bmp"), read_photo(tmp_path / "a.bmp").id}
    assert len(ids) == 2
