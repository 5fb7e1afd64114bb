"""The survey's files, from a folder or from the CDC."""

from pathlib import Path

from monosem.cohorts.folders import files_under, only_match
from monosem.errors import UserError

URL = "https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/{year}/DataFiles/{name}.xpt"
YEARS = {"G": 2011, "H": 2013}
SHA256 = {
    "BMX_G": "4814bfc3047ed400b9d43d285f8c3ea7c940ac6489404a9b699579715d158ec3",
    "BMX_H": "fd5e9fc6e6aab0a4aee6e699f51497bbc9b62101f7f43aee924c473e38fd9442",
    "BPX_G": "1dd66110f41465d601cd54f1e3c6010baafb9375f09fbcaa3aef2536876146fd",
    "BPX_H": "b6641efc30ac9b9de328dfbf4110d0d120439aadca2c2bc89f2e77310d1a0c8e",
    "CFQ_G": "086c0c5a1bcfe965671ec0ff1cd607d6924ce4ddee82610d21eea69bfbf353e7",
    "CFQ_H": "f1120a0fb956bfb327dbd02a8a2ad2a37054fac38acd2a23ab5b4aca1eb3dabd",
    "DEMO_G": "eaf0525d1952626885af3e935415a1f66ad62c18698080e7354789c125af252d",
    "DEMO_H": "f8f0cbb3085a323d4cde22349b164878fea1e64dbc404e65b5815c7816b547d7",
    "DPQ_G": "38c3e2cb303c6f635330bcbbb0534df90e20ccedee23cf7622ca1ccbc6811844",
    "DPQ_H": "b07c49c34a1a91b986f5ca0a1b577eba08ac8ee307010be5a66fc1ef80d8788c",
    "PFQ_G": "453ef39e77298921ff9d192cb03d40412e79100edd970e2bda13cf8e95937a10",
    "PFQ_H": "f0f396ecc38899933d447ca7b3060cdcb6d8f88c44adfc0a4fcf303d84d2bb9a",
}


def nhanes_files(folder: Path | None) -> dict[str, Path]:
    """Each table's file. With no folder they come from the cache, or are downloaded into it."""
    if folder is None:
        return {name: _download(name) for name in SHA256}
    files = files_under(folder)
    found = {name: only_match(files, rf"{name}\.xpt(\.gz)?", name) for name in SHA256}
    if absent := [f"{name}.xpt" for name, path in found.items() if path is None]:
        raise UserError(
            f"{folder} lacks {', '.join(absent)}. Add them, as .xpt or .xpt.gz, "
            "or leave DATA out to download them."
        )
    return {name: path for name, path in found.items() if path}


def _download(name: str) -> Path:
    import pooch

    url = URL.format(year=YEARS[name[-1]], name=name)
    cache = pooch.os_cache("monosem") / "nhanes"
    fix = "Try again, or download the NHANES files yourself and set DATA to their folder."
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=30)
    try:
        return Path(pooch.retrieve(url, SHA256[name], f"{name}.xpt", cache, downloader=downloader))
    except OSError as error:  # the errors of requests are among them
        raise UserError(f"Could not download {url} ({type(error).__name__}). {fix}") from error
    except ValueError as error:
        raise UserError(f"The download of {url} has the wrong checksum. {fix}") from error
