"""Retry failed requests to a remote store, and translate their errors to Python's own.

Each library has error types of its own, and some report any failure as a missing file. So we look
for the status that the store gave.
"""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..._secrets import HIDDEN, without_secrets

_Result = TypeVar("_Result")

RETRY_SECONDS = (0.1, 0.5, 2.0)
_LONGEST_PAUSE = 30
_FTP_AS_HTTP = {"530": 401, "532": 401, "550": 404}


def attempt(
    request: Callable[[], _Result],
    shown: str,
    doing: str,
    secrets: Callable[[], Iterable[str]],
    before_retry: Callable[[], object] | None,
) -> _Result:
    """Call `request`, with retries if `before_retry` is given. Errors name the file as `shown`.

    FileNotFoundError is raised only if the store reported the file missing. The library's error is
    not chained to ours, since it may hold `secrets`.
    """
    for pause in (*RETRY_SECONDS, None):
        try:
            return request()
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            causes = list(_causes(error))
            status = next(filter(None, map(_status_of, causes)), None)
            words = f"{type(causes[-1]).__name__}: {causes[-1]}"
            for secret in sorted(secrets(), key=len, reverse=True):
                words = words.replace(secret, HIDDEN)
            failure = _final(causes, status, without_secrets(words), shown, doing)
            if failure is None and (pause is None or before_retry is None):
                answer = f" with {status}" * bool(status)
                failure = OSError(f"{shown}: {doing} failed{answer}: {without_secrets(words)}")
            asked = _retry_after(error)
        if failure is not None:
            raise failure
        assert pause is not None and before_retry is not None
        time.sleep(max(pause, asked))
        before_retry()
    raise AssertionError("unreachable")


def _final(
    causes: list[BaseException], status: int | None, words: str, shown: str, doing: str
) -> Exception | None:
    """Return the error to raise for a permanent failure, or None if a retry may succeed."""
    has_no_cause = not any(type(cause).__module__.startswith("aiohttp") for cause in causes)
    if status in (404, 410) or (isinstance(causes[0], FileNotFoundError) and has_no_cause):
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), shown)
    if status in (401, 403) or isinstance(causes[0], PermissionError):
        return PermissionError(errno.EACCES, f"access is refused ({status or words})", shown)
    if status in (408, 429) or (status and status >= 500):
        return None
    if status:  # As for a token that has expired.
        return PermissionError(errno.EACCES, f"{doing} is refused with {status}: {words}", shown)
    kinds = "".join(type(cause).__name__ for cause in causes)
    if re.search("Credentials|Authentication", kinds):
        return PermissionError(errno.EACCES, words, shown)
    if isinstance(causes[0], NotImplementedError):
        return OSError(f"{shown}: {doing} cannot be done: {words.partition(': ')[2]}")
    if isinstance(causes[0], TypeError | ValueError) or "ParamValidation" in kinds:
        return ValueError(f"{shown}: the URL or a storage option is wrong: {words}")
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status_of(error: BaseException) -> int | None:
    """Find the HTTP status in an error of aiohttp, gcsfs, Azure, httpx, botocore or ftplib."""
    text, response = str(error), getattr(error, "response", None)
    if type(error).__name__ == "error_perm":
        return _FTP_AS_HTTP.get(text[:3], 400)
    if text.startswith("Forbidden: "):  # gcsfs keeps no number for it.
        return 403
    found: Any = (
        response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if isinstance(response, dict)
        else getattr(error, "status", None)
        or getattr(response, "status_code", None)
        # aiohttp gives a body that is cut short the `code` 400.
        or (type(error).__name__ == "HttpError" and getattr(error, "code", None))
    )
    return found if isinstance(found, int) and 400 <= found < 600 else None


def _retry_after(error: Exception) -> int:
    seconds = str((getattr(error, "headers", None) or {}).get("Retry-After", ""))
    return min(int(seconds), _LONGEST_PAUSE) if seconds.isdecimal() else 0
