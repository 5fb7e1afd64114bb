"""Which files of a folder are inputs, and which class, part and patient its layout gives them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from monosem.errors import UserError
from monosem.images.files import SUFFIXES, is_flat

MOST_IMAGES, MOST_CLASSES = 200_000, 1_000
COVID = "Lung Segmentation Data"
WORDNET_ID = re.compile(r"n\d{8}")
PART = re.compile(
    r"((?P<train>train(ing|val)?)|(?P<validation>val(id(ation|ate)?)?|dev|eval(uation)?)"
    r"|(?P<test>test(ing|s)?|holdout))(set|data|dataset|images)?"
)
IMAGE = {"image", "images", "img", "imgs"}
MASK = {"mask", "masks", "msk", "seg", "segs", "segmentation", "segmentations", "gt", "truth"}
MASK |= {"groundtruth", "label", "labels", "annotation", "annotations"}
PATIENT = re.compile(
    r"(?<![a-z])(patient|participant|person|subject|subj|case|pat|pid|pt)[-_ ]?(id[-_ ]?)?\d+"
    r"|^p\d+(?![^-_ ])"
    r"|(?<![a-z])sub-[a-z]*\d+|\d{3}_S_\d{4}|OAS\d_?\d{4}|TCGA[-_]\w\w[-_]\w{4}",  # BIDS, ADNI, …
    re.IGNORECASE,
)
# Pieces of a name. 012s3 and 012L are two each, and a hash is one.
TOKEN = re.compile(r"[A-Za-z]*\d{2,}(?=[A-Za-z]+\d{0,3}(?![^-_. ()]))|[^-_. ()]+")
WILDCARDS = {"*": ".*?"} | {key: f"(?P<{key}>[^/]+?)" for key in ("PART", "CLASS", "PATIENT")}
MANY = 6  # folders named like ids, from which they are unlikely to be classes


@dataclass
class Entry:
    """One image. An empty class, part or patient is one that the layout does not give."""

    name: str  # its path inside the folder
    label: str = ""
    part: str = ""
    patient: str = ""
    folders: tuple[str, ...] = ()  # those of its path that are not accounted for yet


def find_images(folder: Path, pattern: str) -> tuple[str, list[Entry]]:
    """A folder's layout in words, and its images. `pattern` is the setting `images.layout`."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Set IMAGES to a folder of images.")
    known, found = _published(folder)
    names = _without_masks(folder, [path.relative_to(folder) for path in found], ask=not pattern)
    if not names:
        raise UserError(f"{folder} holds no image. These are read: {', '.join(SUFFIXES)}.")
    if pattern:
        entries = [_matched(name.as_posix(), pattern) for name in names]
    elif known in ("HyperKvasir", "ImageNet"):
        entries = [Entry(name.as_posix(), name.parent.name) for name in names]
    else:
        entries = [Entry(name.as_posix(), folders=name.parent.parts) for name in names]
        _find_parts(entries)
        _find_classes(folder, entries)
        _find_patients(entries)
    _refuse_shared_patients(entries)
    if (classes := len({entry.label for entry in entries})) > MOST_CLASSES:
        raise UserError(
            f"{folder} has {classes:,} class folders, and the limit is {MOST_CLASSES:,}. "
            "If they are not classes, set images.layout=PATIENT/*."
        )
    patients = [patient_key(entry.patient) for entry in entries if entry.patient]
    said = {
        "a folder per class" if entries[0].label else "flat": True,
        "its own split": entries[0].part,
        "each patient in one part": len(set(patients)) < len(patients),
        "masks left out": len(names) < len(found),
    }
    return known or ", ".join(words for words, holds in said.items() if holds), entries


def _published(folder: Path) -> tuple[str, list[Path]]:
    """The name of one of the paper's data sets and the files that it uses, or else all files."""
    if found := _images(_inside(folder, "labeled-images"), "*/anatomical-landmarks/*/*"):
        return "HyperKvasir", found
    if found := _images(_inside(folder, "val"), f"n{'[0-9]' * 8}/*"):
        return "ImageNet", found
    root = _inside(folder, COVID)
    # `**` follows no links, and a part, a class or a patient may be one.
    return "COVID-QU-Ex" * (root.name == COVID), _images(root, "*", "*/*", "*/*/*", "*/*/*/**/*")


def _inside(folder: Path, name: str) -> Path:
    while (folder / name).is_dir() and not (folder / name).is_symlink():
        folder /= name
    return folder / name if (folder / name).is_dir() else folder


def _images(folder: Path, *patterns: str) -> list[Path]:
    def visible(paths: Iterable[Path]) -> Iterable[Path]:
        for path in paths:
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if path.suffix.lower() in SUFFIXES and not hidden and not path.is_dir():
                if not path.is_file() or re.search("[\ud800-\udfff]", str(path)):
                    raise UserError(
                        f"{str(path)!r} is not a plain file, or its name is not UTF-8. "
                        "Mend it, or move it out of the folder."
                    )
                yield path

    paths = (path for pattern in patterns for path in folder.glob(pattern))
    found = sorted(islice(visible(paths), MOST_IMAGES + 1))
    if len(found) > MOST_IMAGES:
        raise UserError(f"{folder} has over {MOST_IMAGES:,} images. Give a sample of them.")
    return found


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def _without_masks(root: Path, names: list[Path], ask: bool) -> list[Path]:
    """A name alone does not make a mask: `with_mask` and `label_1` may be classes."""
    inside, first = defaultdict[Path, set[str]](set), dict[Path, Path]()
    stems = {(name.parent, _words(name.stem)) for name in names}
    with_pictures = {folder for folder, words in stems if MASK.isdisjoint(words)}
    for name in names:
        for folder in name.parents[:-1]:
            inside[folder.parent].add(folder.name)
            first.setdefault(folder, name)

    @cache
    def holds_masks(folder: Path) -> bool:
        if MASK.isdisjoint(words := _words(folder.name)):
            return False
        beside = [other for other in map(_words, inside[folder.parent]) if MASK.isdisjoint(other)]
        if folder.parent in with_pictures or (
            IMAGE.isdisjoint(words) and any(map(IMAGE.intersection, beside))
        ):
            return True
        if beside and is_flat(root / first[folder]):
            return True
        if beside and ask and words[-1] == "masks":
            raise UserError(
                f"{folder} is named like masks, but {first[folder]} does not look like one. If "
                "they are masks, move them out. If they are a class, set images.layout=CLASS/*."
            )
        return False

    flat: dict[tuple[Path, tuple[str, ...]], bool] = {}

    def is_mask(name: Path) -> bool:
        words = _words(name.stem)
        at = next((i for i, word in enumerate(words) if word in MASK), None)
        if at is None or name.parent not in with_pictures:
            return False
        before, after = words[:at], words[at + 1 :]
        twins = [before, before + after, *((*before, word, *after) for word in IMAGE)]
        if any((name.parent, twin) in stems for twin in twins):
            return True
        if (alike := (name.parent, tuple(filter(str.isalpha, words)))) not in flat:
            flat[alike] = is_flat(root / name)
        return flat[alike]

    return [n for n in names if not any(map(holds_masks, n.parents)) and not is_mask(n)]


@cache
def _part(name: str) -> tuple[str, str]:
    """The part that a folder's name gives, if any, and what else the name says."""
    words = [word for word in _words(name) if word not in IMAGE | {"set", "data", "dataset"}]
    for word in words:
        if found := PART.fullmatch(word):
            part = next(part for part, said in found.groupdict().items() if said)
            return part, "_".join(other for other in words if other != word)
    return "", name


def _find_parts(entries: list[Entry]) -> None:
    """A level of folders is a split if it names two parts. One `train` may be a vehicle."""
    for depth in reversed(range(max(len(entry.folders) for entry in entries))):
        level = [_part("".join(entry.folders[depth : depth + 1])) for entry in entries]
        named = {(part, rest) for part, rest in level if part}
        if len({part for part, _ in named}) < 2:
            continue
        if stray := [entry for entry, (part, _) in zip(entries, level, strict=True) if not part]:
            if len({rest for _, rest in named}) == len(named):  # bullet_train, test_tube
                continue
            raise UserError(
                f"Some folders are parts of a split, but {stray[0].name} is in none of them. Move "
                "it into one or out of the folder. If they are classes, set images.layout=CLASS/*."
            )
        classes = sum(part == "train" for part, _ in named) > 1  # train_cats, train_dogs
        for entry, (part, rest) in zip(entries, level, strict=True):
            entry.part = entry.part or part
            entry.folders = (*entry.folders[:depth], *[rest] * classes, *entry.folders[depth + 1 :])


def _unwrap(entries: list[Entry]) -> set[str]:
    """Drop the outer folders that all these images share, and give the names at the next level."""
    while len(level := {"".join(e.folders[:1]) for e in entries}) == 1 and "" not in level:
        for entry in entries:
            entry.folders = entry.folders[1:]
    return level


def _find_classes(folder: Path, entries: list[Entry]) -> None:
    for entry in entries:
        entry.folders = tuple(name for name in entry.folders if name.casefold() not in IMAGE)
    level = _unwrap(entries)
    if len(level) >= MANY and all(map(PATIENT.search, level)):
        for entry in entries:
            entry.patient = entry.folders[0]
            entry.folders = entry.folders[1:]
        level = _unwrap(entries)
    if level == {""}:
        return
    if loose := [entry.name for entry in entries if not entry.folders]:
        raise UserError(
            f"{folder} has images both in subfolders and beside them, such as {loose[0]}. "
            "Put all of them in one folder, or each in its class's folder."
        )
    for entry in entries:
        entry.label, entry.folders = entry.folders[0], entry.folders[1:]
    first = entries[0]
    numbered = all(re.fullmatch(r"[A-Za-z]{0,4}[\d_-]*\d{3}", name) for name in level)
    numbered &= len(level) >= MANY and not WORDNET_ID.fullmatch(first.label)
    # Most patients have one class, but each has every view or visit. Those may also be dates.
    visits = first.patient and (
        _shared((entry.patient, entry.label) for entry in entries) > 0.5
        or any(re.search(r"\d", name) for name in level - {"0", "1"})
    )
    if visits or numbered or all(map(PATIENT.search, level)):
        as_class = _pattern(first, first.patient)
        other = as_class.replace("CLASS", "*" if first.patient else "PATIENT")
        below = len(first.folders) == 1 and not first.patient
        raise UserError(
            f"Are folders such as {first.label} in {first.name} classes? If so, set "
            f"images.layout={as_class}. If they are {'visits or views' if visits else 'patients'}, "
            f"set images.layout={other.replace('PATIENT/', 'PATIENT/CLASS/') if below else other}."
        )


def _shared(pairs: Iterable[tuple[str, str]]) -> float:
    """The share of the first members that come with several second ones."""
    counts = Counter(key for key, _ in set(pairs))
    return sum(count > 1 for count in counts.values()) / len(counts)


def _find_patients(entries: list[Entry]) -> None:
    """An id that says what it is; or else a numbered folder inside the class's."""
    groups = defaultdict[tuple[str, bool], list[Entry]](list)
    for entry in entries:
        for depth, name in enumerate((*entry.folders, entry.name.rpartition("/")[2])):
            if found := entry.patient or PATIENT.search(name):
                entry.patient, entry.folders = entry.patient or found[0], entry.folders[:depth]
                break
        groups[entry.label, bool(entry.patient)].append(entry)
    for own in groups.values():
        _unwrap(own)
    between = [entry for entry in entries if entry.folders and entry.patient]
    if between and _shared((entry.folders[0], entry.label) for entry in between) >= 0.5:
        entry = between[0]
        lower = replace(entry, label=entry.folders[0])
        raise UserError(
            f"Which folder of {entry.name} is the class? For {entry.label}, set "
            f"images.layout={_pattern(entry, entry.patient)}. For {lower.label}, set "
            f"images.layout={_pattern(lower, entry.patient)}."
        )
    nested = [entry for entry in entries if entry.folders and not entry.patient]
    folders = {entry.folders[0] for entry in nested}
    if len(folders) < len(nested):
        numbered = all(re.search(r"\d", name) for name in folders)
        own_class = _shared((entry.folders[0], entry.label) for entry in nested) < 0.5
        if not (numbered and own_class and len(folders) >= 3 * len({e.label for e in nested})):
            entry, inner = nested[0], nested[0].folders[0]
            pattern = _pattern(entry, inner)
            swapped = pattern.replace("CLASS", "*").replace("PATIENT", "CLASS")
            raise UserError(
                f"What is the folder {inner} in {entry.name}? If it is a patient, set "
                f"images.layout={pattern}. If it is the class, set images.layout={swapped}, with "
                "PATIENT for the * of a folder that is one. If it is neither, and no patient has "
                f"two images, set images.layout={_pattern(entry)}."
            )
        for entry in nested:
            entry.patient = entry.folders[0]
    whole = len({entry.part for entry in entries}) == 3
    for own in groups.values():
        _refuse_unexplained_series([entry for entry in own if not entry.patient], whole)


def _refuse_unexplained_series(entries: list[Entry], split: bool) -> None:
    """Names such as 0012_1 and 0012_2 may be one patient's, and matter if they are parted."""
    stems = {Path(entry.name).stem: entry for entry in entries}
    ends = {stem: [token.end() for token in TOKEN.finditer(stem)] for stem in stems}
    for length in range(max(map(len, ends.values()), default=0)):
        starts = {stem: stem[: at[length]] for stem, at in ends.items() if len(at) > length}
        counts = Counter(s for s in starts.values() if not re.search(r"(?<!\d)20\d{6}$", s))  # days
        series = [start for start, count in counts.items() if count > 1]
        least = 3 if all(re.search(r"\d", start) for start in series) else 5
        if len(series) < 2 or len(counts) < least:
            continue
        if split and not _shared((start, stems[stem].part) for stem, start in starts.items()):
            return
        one, two, *_ = (stems[stem] for stem, start in starts.items() if start == series[0])
        longer = max(one, two, key=lambda entry: len(entry.name))
        raise UserError(
            f"Are {one.name} and {two.name} of one patient, {series[0]}? If so, set "
            f"images.layout={_pattern(longer, series[0])}. If no patient has two images, set "
            f"images.layout={_pattern(one)}."
        )


def patient_key(patient: str) -> str:
    """`Patient_01` is `patient1`."""
    return " ".join(word.lstrip("0") or "0" for word in _words(patient)) or patient


def _refuse_shared_patients(entries: list[Entry]) -> None:
    seen: dict[str, Entry] = {}
    for entry in entries:
        other = seen.setdefault(patient_key(entry.patient), entry)
        if entry.patient and other.part != entry.part:
            raise UserError(
                f"{entry.patient} is in two parts of the split: {other.name} and {entry.name}. "
                "Move each patient's images to one part, or have the images split anew with "
                f"images.layout={_pattern(entry, entry.patient).replace('PART', '*')}. If these "
                f"are two people, set images.layout={_pattern(entry)}."
            )


def _pattern(entry: Entry, patient: str = "") -> str:
    """The value of `images.layout` that reads an image as it was read, with this patient."""
    *folders, file = entry.name.split("/")
    roles = []
    for name in folders:
        if name == entry.label and "CLASS" not in roles:
            roles.append("CLASS")
        elif entry.part and _part(name)[0] == entry.part and "PART" not in roles:
            roles.append("PART")
        else:
            roles.append(
                "PATIENT" if patient and patient in name and "PATIENT" not in roles else "*"
            )
    last = "*"
    if patient and "PATIENT" not in roles:
        end = file.find(patient) + len(patient)
        last = "PATIENT".join(TOKEN.sub("*", file[:end]).rsplit("*", 1)) + f"{file[end]}*"
    return re.sub(r"(\*/)+\*$", "*", "/".join([*roles, last]))


def _matched(name: str, patterns: str) -> Entry:
    for pattern in patterns.split(","):
        pieces = re.split(r"(\*|PART|CLASS|PATIENT)", pattern.strip())
        if any(pieces.count(key) > 1 for key in WILDCARDS.keys() - {"*"}):
            raise UserError(f"images.layout={pattern} may have PART, CLASS and PATIENT once each.")
        if found := re.fullmatch("".join(WILDCARDS.get(p, re.escape(p)) for p in pieces), name):
            label, part, patient = (
                found.groupdict().get(k, "") for k in ("CLASS", "PART", "PATIENT")
            )
            if not part or _part(part)[0]:
                return Entry(name, label, _part(part)[0], patient)
    raise UserError(
        f"{name} does not fit images.layout={patterns}. Write its path with CLASS, PATIENT, PART "
        "(train, val or test) and * for anything else, and join several patterns by commas."
    )
