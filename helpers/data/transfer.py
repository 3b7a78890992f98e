"""One download, which resumes and is tried again. It is imported only when there is something to download."""

from pathlib import Path

import gdown
import requests
import tenacity

from helpers import __version__
from helpers.common.terminal import progress, say
from helpers.data.catalogue import GOOGLE_DRIVE


def _may_pass(error: BaseException) -> bool:
    """Whether another attempt could succeed: after a lost connection or a busy server, but not a 404 or a full disk."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in (408, 429) or error.response.status_code >= 500
    return isinstance(error, requests.RequestException | gdown.exceptions.DownloadError)


# gdown's own retries give up on a busy server, and on one that cannot resume.
@tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(),
    before_sleep=lambda _: say("The download failed; trying again."),
    reraise=True,
)
def download(url: str, target: Path) -> None:
    """Carries on from the partial file that an earlier attempt left beside `target`."""
    from_drive = url.startswith(GOOGLE_DRIVE)
    with progress(unit="B", unit_scale=True) as bar:

        def show(received: int, total: int | None) -> None:
            bar.total = total
            bar.update(received - bar.n)

        try:
            gdown.download(
                url,
                str(target),
                quiet=True,
                resume=True,
                timeout=60,
                progress=show,
                use_cookies=from_drive,
                user_agent=None if from_drive else f"robustbook/{__version__}",  # for Drive, gdown's own
            )
        except gdown.exceptions.DownloadError as error:
            if "byte range" in str(error):  # this server can only start again
                for partial in target.parent.glob(f"{target.name}*.part"):
                    partial.unlink()
            raise
