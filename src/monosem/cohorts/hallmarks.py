"""The Hallmarks of Cancer corpus: abstracts in which experts labelled each sentence."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pandas as pd

from monosem.cohorts.assemble import People, assemble, tasks_of
from monosem.cohorts.download import download
from monosem.cohorts.study import Field, Flow, Study
from monosem.cohorts.tables.files import checked_file, files_under
from monosem.cohorts.tables.study_file import Column, Layout
from monosem.core.files import value_hash
from monosem.errors import UserError

COMMIT = "3bc6e6deb90cf5bc4f9988c493fe2c32e9b3cf2a"
URL = f"https://github.com/sb895/Hallmarks-of-Cancer/archive/{COMMIT}.tar.gz"
# Of the sentences and their labels. GitHub does not promise the same bytes for an archive.
CONTENT = "99b7ff306d9d8694afd0e0e5567a664a3bfd3ac52e856ca1c3d16efffd75a292"
HALLMARK = "Resisting cell death"
CLASSES = ("Other", HALLMARK)
FIELD = Field("abstract", "abstract", "Abstract", "note")
_MEMBER = re.compile(r"(?:.*/)?(text|labels)/(\d+)\.txt")
_ARCHIVE = re.compile(r".*hallmarks.*\.(tar\.gz|tgz|tar|zip)", re.IGNORECASE)
_FIX = f"Download {URL} again, and set DATA to that file or to its unpacked folder."
_ABOUT = (
    "PubMed abstracts of the Hallmarks of Cancer corpus, in which experts labelled each sentence. "
    "Each abstract stands where the book speaks of a person. Its class is "
    f"{HALLMARK} if a sentence has that label, and those sentences are the experts' evidence. "
    "Source: Baker, Silins, Guo, Ali, Högberg, Stenius and Korhonen, Automatic semantic "
    "classification of scientific literature according to the hallmarks of cancer, "
    "Bioinformatics 32(3):432–440, 2016. The corpus (github.com/sb895/Hallmarks-of-Cancer) is "
    "under the GNU General Public License, version 3."
)
_LEFT_OUT = (
    "There is no three-class task: the study has only two classes.",
    "There is no out-of-distribution cohort: the corpus has one source.",
)
Corpus = dict[str, list[tuple[str, str]]]  # by PubMed id, each sentence with its labels


def load_hallmarks(data: Path | None, seed: int) -> Study:
    """Abstracts on resisting cell death against the others, each with a sentence a line."""
    corpus, flow = _corpus(hallmarks_files(data)), Flow("Hallmarks of Cancer")
    flow.read("Abstracts of the corpus", len(corpus), [FIELD.name])
    if value_hash(corpus) != CONTENT:
        flow.note("The files differ from the published corpus, so the results are not comparable")
    abstracts = {pmid: "\n".join(text for text, _ in lines) for pmid, lines in corpus.items()}
    evidence = pd.Series({pmid: _evidence(lines) for pmid, lines in corpus.items()})
    labels = evidence.map(lambda spans: CLASSES[bool(spans)])
    values = pd.DataFrame({FIELD.name: abstracts})
    people = People([FIELD], CLASSES, values, labels, evidence=evidence)
    cohorts = {"iid": assemble(people, "iid", flow, seed)}
    tasks = tasks_of(cohorts, {"iid": CLASSES}, balanced=False)
    layout = Layout(fields={FIELD.name: Column(kind="note")}, id="PMID").model_dump()
    return Study(_ABOUT, False, False, cohorts, tasks, tuple(flow.steps), _LEFT_OUT, layout)


def _evidence(lines: list[tuple[str, str]]) -> tuple[tuple[int, int], ...]:
    starts = accumulate((len(text) + 1 for text, _ in lines), initial=0)
    placed = zip(starts, lines, strict=False)
    return tuple((at, at + len(text)) for at, (text, labels) in placed if HALLMARK in labels)


def hallmarks_files(data: Path | None) -> list[Path]:
    """The archive, or the folders `text` and `labels`. With no `data`, the cache's archive."""
    if data is None:
        return [_download()]
    if not data.is_dir():
        return [checked_file(data)]
    files = files_under(data)
    folders = sorted({p.parent for p in files if _MEMBER.fullmatch(p.absolute().as_posix())})
    if len(folders) == 2 and folders[0].parent == folders[1].parent:
        return folders
    archives = [path for path in files if _ARCHIVE.fullmatch(path.name)]
    if len(archives) == 1 and len(folders) < 2:
        return archives
    if len(copies := folders[::2] if len(folders) > 2 else archives) > 1:
        raise UserError(
            f"{data} holds the corpus more than once: {' and '.join(map(str, copies))}. Set DATA "
            "to one archive, or to one folder that has `text` and `labels`."
        )
    raise UserError(
        f"{data} has neither the folders `text` and `labels` of the Hallmarks of Cancer corpus, "
        "nor its archive. Set DATA to either, or leave DATA out to download it."
    )


def _download() -> Path:
    fix = "Try again, or download it yourself and set DATA to the file."
    path = download(URL, "hallmarks", f"{COMMIT}.tar.gz", None, fix)
    with suppress(UserError):
        if value_hash(_corpus([path])) == CONTENT:
            return path
    path.unlink()
    raise UserError(f"The download of {URL} does not hold the corpus. {fix}")


def _corpus(sources: list[Path]) -> Corpus:
    found: dict[str, dict[str, str]] = {"text": {}, "labels": {}}
    where = sources[0].parent if sources[0].is_dir() else sources[0]
    try:
        for name, content in (member for source in sources for member in _members(source)):
            if match := _MEMBER.fullmatch(name):
                found[match[1]][match[2]] = content.decode("utf-8-sig")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError):
        raise UserError(f"{where} is damaged, or is not the corpus. {_FIX}") from None
    corpus = {}
    for pmid in sorted({*found["text"], *found["labels"]}):
        lines = found["text"].get(pmid, "").rstrip().splitlines()
        labels = [part.strip() for part in found["labels"].get(pmid, "").split("<")[1:]]
        if not lines or len(lines) != len(labels):
            raise UserError(
                f"{where}: text/{pmid}.txt has {len(lines)} sentences, and labels/{pmid}.txt has "
                f"labels for {len(labels)}. {_FIX}"
            )
        corpus[pmid] = list(zip(lines, labels, strict=True))
    if not corpus:
        raise UserError(f"{where} has no abstract under `text`. {_FIX}")
    return corpus


def _members(source: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Nothing is unpacked onto the disk."""
    if source.is_dir():
        yield from ((f"{source.name}/{p.name}", p.read_bytes()) for p in source.glob("*.txt"))
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as zipped:
            yield from ((name, zipped.read(name)) for name in zipped.namelist())
    else:
        with tarfile.open(source) as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield member.name, file.read()
