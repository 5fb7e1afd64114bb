import numpy as np
import pytest
from pictures import write_images
from PIL import Image

from monosem.cohorts import image_layouts
from monosem.cohorts.image_files import check_image, read_image
from monosem.cohorts.images import load_images
from monosem.errors import UserError

GREY = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10


def loaded(folder, names, inside=""):
    write_images(folder, names, (4, 4))
    return load_images(folder / inside, public=False, seed=0)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("grey.png", GREY),
        ("deep.png", GREY.astype("<u2") * 257),
        ("deep.tif", GREY.astype("<u2") * 257),
        ("big-endian.tif", (GREY.astype("<u2") * 257).astype(">u2")),
    ],
)
def test_grey_files_keep_their_shades(tmp_path, name, array):
    Image.fromarray(array).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), np.dstack([GREY] * 3))


def test_transparent_parts_are_white(tmp_path):
    rgba = np.array([[[200, 0, 0, 255], [200, 0, 0, 0], [0, 0, 0, 51]]], np.uint8)
    Image.fromarray(rgba).save(tmp_path / "a.png")
    expected = [[[200, 0, 0], [255, 255, 255], [204, 204, 204]]]
    assert np.asarray(read_image(tmp_path / "a.png")).tolist() == expected


def test_a_photo_taken_sideways_is_upright(tmp_path):
    exif, upright = Image.Exif(), np.kron(GREY, np.ones((8, 8), np.uint8))
    exif[0x0112] = 6  # a viewer turns it clockwise
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert np.asarray(read_image(tmp_path / "a.jpg"))[..., 0] == pytest.approx(upright, abs=2)


@pytest.mark.parametrize("use", [check_image, read_image])
def test_a_bad_file_is_named_with_its_fault(tmp_path, use):
    for path in write_images(tmp_path, ["cut.jpg", "cut.png"], (200, 200)):
        path.write_bytes(path.read_bytes()[:3_000])
    (tmp_path / "text.png").write_text("not a picture")
    Image.new("1", (9_000, 8_000)).save(tmp_path / "large.png")
    Image.new("1", (14_000, 14_000)).save(tmp_path / "bomb.png")
    Image.new("F", (4, 4)).save(tmp_path / "float.tif")
    faults = dict.fromkeys(["cut.jpg", "cut.png", "text.png"], "is not a readable image")
    faults |= {"large.png": "is too large", "bomb.png": "is too large", "float.tif": "has signed"}
    for name, fault in faults.items():
        with pytest.raises(UserError, match=f"{name} {fault}"):
            use(tmp_path / name)


@pytest.mark.parametrize("inside", ["", "Lung Segmentation Data"])
def test_covid_keeps_its_own_split_and_leaves_the_masks_out(tmp_path, inside):
    names = [
        f"{study} Segmentation Data/{study} Segmentation Data/{part}/{label}/{kind}/1.png"
        for study in ("Lung", "Infection")
        for part in ("Train", "Val", "Test")
        for label in ("COVID-19", "Normal")
        for kind in ("images", "lung masks")
    ]
    images = loaded(tmp_path, names, inside)
    assert (images.layout, images.classes) == ("COVID-QU-Ex", ["COVID-19", "Normal"])
    assert len(images.files) == 6
    assert all("/Val/" in name and "/images/" in name for name in images.part("validation").index)


def test_hyperkvasir_gives_its_anatomical_landmarks_alone(tmp_path):
    findings = ["lower-gi-tract/anatomical-landmarks/cecum", "lower-gi-tract/quality/bbps-0-1"]
    findings += ["upper-gi-tract/anatomical-landmarks/z-line"]
    images = loaded(tmp_path, [f"labeled-images/{f}/{i}.jpg" for f in findings for i in range(4)])
    assert (images.layout, images.classes) == ("HyperKvasir", ["cecum", "z-line"])


def test_imagenet_gives_its_validation_folder_alone(tmp_path):
    names = [f"{p}/n0144076{c}/{i}.JPEG" for p in ("train", "val") for c in "45" for i in range(4)]
    images = loaded(tmp_path, names)
    assert (images.layout, images.classes) == ("ImageNet", ["n01440764", "n01440765"])
    assert [name[:4] for name in images.files.index] == ["val/"] * 8


def test_each_part_and_each_sample_of_it_keeps_the_classes_shares(tmp_path):
    images = loaded(tmp_path, [f"{'ab'[i % 4 == 0]}/deeper/{i}.png" for i in range(80)])
    counts = images.files.groupby("part").label.agg(lambda c: (len(c), (c == "b").sum()))
    assert counts.to_dict() == {"train": (48, 12), "validation": (12, 3), "test": (20, 5)}
    assert (images.part("test", 8).label == "b").sum() == 2
    assert not load_images(tmp_path, False, seed=1).files.index.equals(images.files.index)


def test_a_flat_folder_is_restricted_and_its_credits_are_read(tmp_path):
    (tmp_path / "credits.csv").write_text("file,author,license\nimages/0.png,Ann,CC BY\n")
    images = loaded(tmp_path, [f"images/{i}.png" for i in range(6)] + ["images/.hidden.png"])
    assert (images.layout, images.classes, images.restricted) == ("flat", [], True)
    assert images.files.credit.sort_index().tolist() == ["Ann, CC BY"] + [""] * 5
    assert not load_images(tmp_path, public=True, seed=0).restricted


def test_the_sample_photographs_are_installed_public_and_credited():
    images = load_images(None, public=False, seed=0)
    assert not images.restricted
    assert images.files.credit.all()
    for path in images.files.path:
        check_image(path)


@pytest.mark.parametrize(
    ("names", "fault"),
    [
        ([], "holds no image"),
        (["1.png", "2.png"], "too few images"),
        (["1.png", "a/2.png"], "both in subfolders and beside them"),
        (["train/a/1.png", "test/a/2.png"], "parts of a split"),
        ([f"{i}.png" for i in range(9)], "over 8 images"),
        (["a/1.png", "b/1.png", "c/1.png"], "3 class folders"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused(tmp_path, monkeypatch, names, fault):
    monkeypatch.setattr(image_layouts, "MOST_IMAGES", 8)
    monkeypatch.setattr(image_layouts, "MOST_CLASSES", 2)
    with pytest.raises(UserError, match=fault):
        loaded(tmp_path, names)
