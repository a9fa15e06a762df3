"""Computing, for a local file, the checksums that S3 and GCS list for their objects."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pudl_diff.storage.base import FileMetadata
from pudl_diff.utilities.concurrency import check_cancelled

_MIB = 1 << 20
# The part sizes of s3fs, the AWS tools, rclone and other uploaders, most likely first.
_COMMON_PART_MIBS = (50, 8, 5, 16, 15, 10, 64, 100, 32, 128, 25, 256, 512)
_MAX_CANDIDATE_PART_SIZES = 4
# Some S3 servers give every object an ETag of zeros, or one made of its time and size.
_DIGEST_ETAG = re.compile(r"(?!0{32})[0-9a-f]{32}(-[0-9]+)?")

type _Algorithm = Literal["md5", "crc32c"] | int
"""An integer means the ETag of a multipart upload with that part size."""


class LocalChecksums:
    """The checksums of one local file. Each is computed at most once."""

    def __init__(self, path: Path, size_bytes: int) -> None:
        self._path = path
        self._size_bytes = size_bytes
        self._checksums: dict[_Algorithm, str] = {}

    def matches_remote_checksum(
        self, remote_file: FileMetadata, get_part_size: Callable[[], int | None]
    ) -> bool:
        """Return whether the file has the size and the checksum of a remote object.

        Args:
            remote_file: The object's metadata. Without a checksum, the result is False.
            get_part_size: Requests the object's part size. Called only for a multipart ETag.
        """
        if remote_file.size != self._size_bytes:
            return False
        if remote_file.md5:
            return _base64_to_hex(remote_file.md5) in self._compute_checksums(["md5"])
        if remote_file.crc32c:
            return _base64_to_hex(remote_file.crc32c) in self._compute_checksums(["crc32c"])
        if not remote_file.etag:
            return False
        digest, _, part_count = remote_file.etag.partition("-")
        if not part_count.isdecimal():
            return remote_file.etag in self._compute_checksums(["md5"])
        if any(isinstance(key, int) and value == digest for key, value in self._checksums.items()):
            return True
        if part_count == "1":
            part_sizes = [self._size_bytes or 1]
        else:
            part_sizes = self._list_candidate_part_sizes(int(part_count), get_part_size())
        return digest in self._compute_checksums(part_sizes)

    def _list_candidate_part_sizes(self, part_count: int, reported_size: int | None) -> list[int]:
        def filter_by_part_count(sizes: Iterable[int]) -> list[int]:
            return [size for size in sizes if size and -(-self._size_bytes // size) == part_count]

        common_sizes = filter_by_part_count(mibs * _MIB for mibs in _COMMON_PART_MIBS)
        return (
            filter_by_part_count([reported_size or 0]) or common_sizes[:_MAX_CANDIDATE_PART_SIZES]
        )

    def _compute_checksums(self, algorithms: Sequence[_Algorithm]) -> list[str]:
        missing_algorithms = {*algorithms} - self._checksums.keys()
        if hashers := {algorithm: _create_hasher(algorithm) for algorithm in missing_algorithms}:
            with self._path.open("rb") as file:
                while block := file.read(_MIB):
                    check_cancelled()
                    for hasher in hashers.values():
                        hasher.update(block)
            self._checksums |= {
                algorithm: hasher.digest().hex() for algorithm, hasher in hashers.items()
            }
        return [self._checksums[algorithm] for algorithm in algorithms]


class _MultipartETagHasher:
    """Computes the MD5 of the concatenated MD5s of fixed-size parts."""

    def __init__(self, part_size: int) -> None:
        self._part_size = part_size
        self._parts = [_create_hasher("md5")]
        self._remaining_part_bytes = part_size

    def update(self, data: bytes) -> None:
        remaining_data = memoryview(data)
        while remaining_data:
            if not self._remaining_part_bytes:
                self._parts.append(_create_hasher("md5"))
                self._remaining_part_bytes = self._part_size
            chunk = remaining_data[: self._remaining_part_bytes]
            remaining_data = remaining_data[len(chunk) :]
            self._parts[-1].update(chunk)
            self._remaining_part_bytes -= len(chunk)

    def digest(self) -> bytes:
        digests = b"".join(part.digest() for part in self._parts)
        return hashlib.md5(digests, usedforsecurity=False).digest()


def _create_hasher(algorithm: _Algorithm) -> Any:
    if algorithm == "md5":
        return hashlib.md5(usedforsecurity=False)
    if algorithm == "crc32c":
        import google_crc32c

        return google_crc32c.Checksum()
    return _MultipartETagHasher(algorithm)


def _base64_to_hex(digest: str) -> str:
    return base64.b64decode(digest).hex()


def is_digest_etag(etag: str | None) -> bool:
    """Whether `etag` has the form of an MD5, or of a multipart upload's MD5."""
    return bool(_DIGEST_ETAG.fullmatch(etag or ""))


def have_equal_checksums(left: FileMetadata, right: FileMetadata) -> bool:
    """Return whether the checksums that their stores list show two objects to be equal."""
    if left.size != right.size or left.content_encoding != right.content_encoding:
        return False
    if left.etag and right.etag:
        return left.etag == right.etag and is_digest_etag(left.etag)
    if left.crc32c and right.crc32c and not (left.md5 and right.md5):
        return left.crc32c == right.crc32c
    digests = {_base64_to_hex(file.md5) if file.md5 else file.etag for file in (left, right)}
    return len(digests) == 1 and None not in digests
