"""The open cohorts' files, downloaded once into the user's cache."""

from pathlib import Path

from monosem.errors import UserError


def download(url: str, cohort: str, name: str, sha256: str | None, fix: str) -> Path:
    """The cached file. Without a checksum, its content is the caller's to check."""
    import pooch

    cache = pooch.Pooch(pooch.os_cache("monosem") / cohort, "", {name: sha256}, {name: url})
    try:
        return Path(
            cache.fetch(name, downloader=pooch.HTTPDownloader(progressbar=True, timeout=30))
        )
    except OSError as error:  # the errors of requests are among them
        raise UserError(f"Could not download {url} ({type(error).__name__}). {fix}") from error
    except ValueError as error:
        raise UserError(f"The download of {url} has the wrong checksum. {fix}") from error
