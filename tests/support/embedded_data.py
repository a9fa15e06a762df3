"""Decoding the compressed data of the HTML report, so that a test can search it."""

import base64
import re
import zlib

_BLOCK_PATTERN = re.compile(rb'(?:octet-stream" id="[^"]+">|^receiveData\(")([\w+/=]+)')


def expand_embedded_data(content):
    """Return the bytes `content` of any file, followed by the JSON of its compressed blocks."""
    blocks = _BLOCK_PATTERN.findall(content)
    return b"\n".join([content, *(zlib.decompress(base64.b64decode(block)) for block in blocks)])
