import re
import struct
import zlib

import numpy as np
import pytest
import tifffile
from pictures import write_images
from PIL import Image

from monosem.errors import UserError
from monosem.images import layouts as image_layouts
from monosem.images.files import check_image, read_image
from monosem.images.folders import load_images

GREY = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10


def loaded(folder, names, inside=""):
    write_images(folder, names, (4, 4))
    return load_images(folder / inside, public=False, seed=0)


def named(template, classes=("glioma", "healthy"), people=8, each=3, **more):
    """File names: {c} is the class, {p} a patient, {n} their number in the class, {i} an image."""
    return [
        template.format(c=c, p=100 * k + n, n=n, i=i, **more)
        for k, c in enumerate(classes, 1)
        for n in range(people)
        for i in range(each)
    ]


def answers(folder):
    """The values of images.layout that the question about a folder offers."""
    with pytest.raises(UserError) as caught:
        load_images(folder, False, 0)
    return re.findall(r"images\.layout=(\S+?)[.,](?: |$)", str(caught.value))


def assert_split_by_patient(images):
    """Each name holds the number of its patient, and nothing else of three digits."""
    person = images.files.index.str.extract(r"([12]0\d)")[0].to_numpy()
    assert set(images.files.part.groupby(person).nunique()) == {1}
    assert images.files.groupby("part").label.nunique().tolist() == [len(images.classes) or 1] * 3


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
    faults = dict.fromkeys(["cut.jpg", "cut.png", "text.png"], "is not a readable image")
    faults |= {"large.png": "is too large", "bomb.png": "is too large"}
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
        ([f"{i}.png" for i in range(9)], "over 8 images"),
        (["a/1.png", "b/1.png", "c/1.png"], "3 class folders"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused(tmp_path, monkeypatch, names, fault):
    monkeypatch.setattr(image_layouts, "MOST_IMAGES", 8)
    monkeypatch.setattr(image_layouts, "MOST_CLASSES", 2)
    with pytest.raises(UserError, match=fault):
        loaded(tmp_path, names)


def test_the_samples_and_plain_class_folders_keep_the_split_of_the_first_release(tmp_path):
    samples = load_images(None, False, 0).part("test").index.tolist()
    assert samples == ["clock_motion.png", "ihc.png", "coins.png", "coffee.png", "text.png"]
    images = loaded(tmp_path, [f"{c}/img_{i}.png" for c in "ab" for i in range(9)])
    assert images.part("test").index.tolist() == [
        "a/img_0.png",
        "b/img_1.png",
        "a/img_3.png",
        "b/img_0.png",
        "a/img_7.png",
    ]


@pytest.mark.parametrize("template", ["{part}/{c}/{k}.png", "set/{c}/{part}/images/{k}.png"])
@pytest.mark.parametrize(
    "folders",
    [
        {"Training": "train", "Testing": "test"},
        {"train": "train", "valid": "validation"},
        {"TRAIN": "train", "Val": "validation", "test": "test"},
        {"training_set": "train", "dev": "validation", "TestSet": "test"},
        {"seg_train/seg_train": "train", "seg_test/seg_test": "test"},
        {"training cohort": "train", "external-test": "test"},
    ],
)
def test_a_given_split_is_kept_and_what_it_lacks_comes_from_training(tmp_path, template, folders):
    given = {
        template.format(part=folder, c=c, k=k): part
        for folder, part in folders.items()
        for c in ("glioma", "healthy")
        for k in range(10)
    }
    images = loaded(tmp_path, given)
    assert images.classes == ["glioma", "healthy"]
    moved = {(given[name], part) for name, part in images.files.part.items() if given[name] != part}
    assert moved == {("train", part) for part in {"validation", "test"} - set(folders.values())}


def test_parts_may_have_no_classes_or_carry_them_in_their_names(tmp_path):
    flat = loaded(tmp_path / "1", [f"{p}/{k}.png" for p in ("train", "test") for k in range(8)])
    assert (flat.classes, len(flat.part("test"))) == ([], 8)
    joined = [f"{p}_{c}/{k}.png" for p in ("train", "test") for c in "ab" for k in range(8)]
    assert loaded(tmp_path / "2", joined).classes == ["a", "b"]


def test_linked_class_folders_of_a_split_are_read(tmp_path):
    for part in ("train", "test"):
        for label in "ab":
            write_images(tmp_path / f"{part}-{label}", [f"{k}.png" for k in range(6)], (4, 4))
            (tmp_path / "set" / part).mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / part / label).symlink_to(tmp_path / f"{part}-{label}")
    assert len(load_images(tmp_path / "set", False, 0).files) == 24


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "train"],
        ["bullet_train", "cat", "test_tube"],
        ["mask", "normal"],
        ["with_mask", "without_mask"],
        ["label_0", "label_1"],
        ["case", "control"],
        [str(digit) for digit in range(10)],
        ["犬", "猫"],
    ],
)
def test_classes_that_sound_like_parts_masks_or_patients_stay_classes(tmp_path, classes):
    images = loaded(tmp_path, named("{c}/{c}_{n}.png", classes, each=1))
    assert (images.layout, images.classes) == ("a folder per class", classes)
    assert len(images.files) == 8 * len(classes)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{c}/images/{p}.png", "{c}/masks/{p}.png"),
        ("images/{c}/{p}.png", "Ground Truth/{c}/{p}.png"),
        ("{c}/CT/{p}.png", "{c}/GT/{p}.jpg"),
        ("{c}/{p}.png", "{c}/masks/{p}.png"),
        ("{c}/{p}.png", "{c}_masks/{p}.png"),
        ("{c}/{c} ({p}).png", "{c}/{c} ({p})_mask_1.png"),
        ("{c}/ISIC_{p}.jpg", "{c}/ISIC_{p}_segmentation.png"),
        ("{c}/image_{p}.png", "{c}/mask_{p}.png"),
        ("{c}/{p}-flair.png", "{c}/{p}-lesionSeg.png"),
    ],
)
def test_masks_are_not_inputs(tmp_path, picture, mask):
    for path in write_images(tmp_path, named(mask, each=1)):
        Image.fromarray(np.pad(np.full((9, 9), 255, np.uint8), 20)).save(path)
    images = loaded(tmp_path, named(picture, each=1))
    assert sorted(images.files.index) == named(picture, each=1)
    assert images.classes == ["glioma", "healthy"]
    assert images.layout.endswith("masks left out")


@pytest.mark.parametrize(
    "template",
    [
        "{c}/patient_{p}/{i}.png",
        "{c}/{p}/axial/{i}.png",
        "{c}/{c}{i}/Subject{p}/scan.png",
        "{c}/patient{p}_slice{i}.png",
        "{c}/P{p}-{i}.png",
        "{c}/ADNI_002_S_0{p}_MR_{i}.png",
        "sub-{p}/{c}/{i}.png",
    ],
)
def test_a_patients_images_stay_in_one_part(tmp_path, template):
    images = loaded(tmp_path, named(template))
    assert images.classes == ["glioma", "healthy"]
    assert_split_by_patient(images)


@pytest.mark.parametrize("template", ["patient{p}/{i}.png", "case_{p}_{i}.png"])
def test_patients_with_no_class_are_not_classes(tmp_path, template):
    images = loaded(tmp_path, named(template))
    assert images.classes == []
    assert_split_by_patient(images)


def test_a_patient_of_two_classes_stays_whole_and_so_does_one_taken_for_validation(tmp_path):
    names = named("train/{c}/patient{p}_{i}.png") + ["train/healthy/Patient-0100_9.png"]
    images = loaded(tmp_path, names + named("test/{c}/patient{p}_{i}.png", people=10)[24:30])
    assert images.files.patient.nunique() == 18
    assert set(images.files.groupby("patient").part.nunique()) == {1}
    assert images.part("test").index.str.startswith("test/").all()


@pytest.mark.parametrize(
    ("template", "answer", "classes"),
    [
        ("{c}/{p}_{i}.png", 0, 2),
        ("{c}/{c}-{p}-{i}.png", 0, 2),
        ("{c}/x{p}.{i}.png", 0, 2),
        ("{c}/x{p}s{i}.png", 0, 2),
        ("{p}/{c}/{i}.png", 1, 2),
        ("A{p}/{i}.png", 1, 0),
        ("site{i}/{c}/patient{p}/scan.png", 1, 2),
        ("{c}/view{i}/patient_{p}.png", 0, 2),
        ("patient{p}/visit{i}/scan.png", 1, 0),
    ],
)
def test_what_may_be_a_patient_is_asked_and_the_answer_works(tmp_path, template, answer, classes):
    write_images(tmp_path, named(template), (4, 4))
    images = load_images(tmp_path, False, 0, answers(tmp_path)[answer])
    assert len(images.classes) == classes
    assert_split_by_patient(images)


def test_folders_with_names_are_asked_about_and_each_answer_works(tmp_path):
    people = ["ames", "bell", "cole", "dunn"]
    names = [f"{c}/{p}/{i}.png" for c in "ab" for p in people for i in range(3)]
    write_images(tmp_path, names, (4, 4))
    patient, label, neither = (load_images(tmp_path, False, 0, a) for a in answers(tmp_path))
    assert set(patient.files.groupby("patient").part.nunique()) == {1}
    assert (label.classes, neither.classes) == (people, ["a", "b"])
    assert neither.files.part.value_counts().to_dict() == {"train": 13, "test": 6, "validation": 5}


@pytest.mark.parametrize("name", ["patient{p}/{i}.png", "person{p}_{i}.png", "{p}/{i}.png"])
def test_a_patient_in_two_given_parts_is_named_and_each_answer_works(tmp_path, name):
    tested = named("test/{c}/" + name.replace("{i}", "9"), people=1, each=1)
    write_images(tmp_path, named("train/{c}/" + name) + tested, (4, 4))
    with pytest.raises(UserError, match="100 is in two parts of the split: test/.* and train/"):
        load_images(tmp_path, False, 0)
    anew, kept = (load_images(tmp_path, False, 0, answer) for answer in answers(tmp_path))
    assert_split_by_patient(anew)
    assert sorted(kept.part("test").index) == tested


def test_unexplained_ids_matter_in_a_whole_split_only_if_it_parts_them(tmp_path):
    parts = ["train", "train", "val", "test"] * 2
    names = [f"{p}/{c}/{c}{n}_{i}.png" for n, p in enumerate(parts) for c in "ab" for i in (1, 2)]
    assert len(loaded(tmp_path, names).part("test")) == 8
    with pytest.raises(UserError, match="of one patient"):
        loaded(tmp_path, ["test/a/a0_3.png"])


@pytest.mark.parametrize(
    ("folders", "fault"),
    [
        (["train/a", "test/a", "extra/a"], "extra/a/0.png is in none of them"),
        (["train/a", "train/b", "test/a", "test/B"], "test/B/.* has no training image"),
        (["val/a", "val/b", "test/a", "test/b"], "0 of them in the train part"),
        (["one/train/a", "one/train/b", "one/test/a", "two/train/a"], "What is the folder a"),
        (["gloves", "gowns", "masks"], "If they are a class"),
        (["a/patient1", "b/patient2"], "a patient's images stay in one part"),
    ],
)
def test_a_layout_that_settles_nothing_is_refused_with_the_cause(tmp_path, folders, fault):
    with pytest.raises(UserError, match=fault):
        loaded(tmp_path, [f"{folder}/{i}.png" for folder in folders for i in range(8)])


def test_every_file_must_fit_a_pattern_of_the_layout(tmp_path):
    write_images(tmp_path, [*named("{c}/{p}_{i}.png"), "glioma/alone.png"], (4, 4))
    with pytest.raises(UserError, match="glioma/alone.png does not fit"):
        load_images(tmp_path, False, 0, "CLASS/PATIENT_*")
    assert load_images(tmp_path, False, 0, "CLASS/PATIENT_*,CLASS/*").files.patient.nunique() == 17


RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))


def write_colour_png(path, array):
    """Pillow writes no 16-bit colour."""
    header = struct.pack(">IIBBBBB", *array.shape[1::-1], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in array)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    packed = [struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def write_grey(path, array):
    Image.fromarray(array).save(path)


@pytest.mark.parametrize(
    ("suffix", "write", "kind", "low", "high"),
    [
        ("png", write_grey, "u2", 0, 1023),
        ("png", write_grey, "u2", 0, 4095),
        ("png", write_grey, "u2", 0, 65535),
        ("png", write_grey, "u2", 31744, 35000),
        ("tif", tifffile.imwrite, "i2", -1024, 3000),
        ("tif", tifffile.imwrite, "f4", 0, 1),
        ("tif", tifffile.imwrite, "f4", -0.002, 0.003),
        ("png", lambda path, a: write_colour_png(path, np.dstack([a] * 3)), "u2", 0, 4095),
        ("tif", lambda path, a: tifffile.imwrite(path, np.dstack([a] * 3)), "u2", 0, 4095),
        ("tif", lambda p, a: tifffile.imwrite(p, np.dstack([a] * 3), compression=8), "u2", 0, 4095),
    ],
)
def test_deep_scans_keep_their_contrast_and_stay_comparable(
    tmp_path, suffix, write, kind, low, high
):
    shares = [1, 0.5, 0.25] * 2
    paths = [tmp_path / f"{i}.{suffix}" for i in range(6)]
    for path, share in zip(paths, shares, strict=True):
        write(path, (low + (high - low) * share * RAMP).astype(kind))
    window = load_images(tmp_path, False, 0).window
    for path, share in zip(paths, shares, strict=True):
        shown = np.asarray(read_image(path, window))[..., 0]
        assert shown == pytest.approx(255 * share * RAMP, abs=1)


def test_a_burnt_in_marker_and_missing_values_do_not_set_the_window(tmp_path):
    scan = (4095 * RAMP).astype("f4")
    scan[0, :3] = 65535, np.nan, np.inf
    for i in range(6):
        tifffile.imwrite(tmp_path / f"{i}.tif", scan)
    assert load_images(tmp_path, False, 0).window == (0, 4095)
    assert np.asarray(read_image(tmp_path / "0.tif"))[0, :3, 0].tolist() == [255, 0, 255]


def test_scans_on_two_scales_need_a_window(tmp_path):
    for i, top in enumerate([4095, 65535] * 3):
        write_grey(tmp_path / f"{i}.png", (top * RAMP).astype("u2"))
    with pytest.raises(UserError, match="two scales.*images.window"):
        load_images(tmp_path, False, 0)
    assert load_images(tmp_path, False, 0, window=[0, 4095]).window == [0, 4095]
