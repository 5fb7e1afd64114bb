"""Which files of a download are read."""

from pathlib import Path

from monosem.cohorts.folders import files_under, only_match
from monosem.errors import UserError

REQUIRED = ("DXSUM", "PTDEMOG", "NEUROBAT", "FAQ", "VITALS")
BRAINLAT = ("BrainLat_Demographic_MRI", "BrainLat_Cognition_MRI", "BrainLat_records_MRI")
_OLD_NAMES = {"DXSUM": "DXSUM(_PDXCONV(_ADNIALL)?)?"}


def adni_files(folder: Path) -> dict[str, Path]:
    """The file of each ADNI and BrainLat table that is there."""
    files = files_under(folder)
    found = {}
    for table in (*REQUIRED, "ADAS", "DATADIC", "ADNIMERGE", *BRAINLAT):
        # The last group is what a browser adds to a second download.
        name = rf"(.*_)?{_OLD_NAMES.get(table, table)}(_\d\d?[a-z]{{3}}\d{{4}})?( ?\(\d+\))?\.csv"
        if path := only_match(files, name, table):
            found[table] = path
    needed = REQUIRED + (BRAINLAT[:2] if found.keys() & BRAINLAT else ())
    if absent := [table for table in needed if table not in found]:
        raise UserError(
            f"{folder} has no file for {', '.join(absent)}. Download and unzip each into that "
            f"folder or a subfolder, under a name such as {absent[0]}.csv."
        )
    return found
