"""S3 (moto), GCS (gcp-storage-emulator) and a web server, on loopback.

Clients reach them over HTTP, from any process. The methods here access the store's contents
directly, so setting up and checking a test adds nothing to `requests` and triggers no fault.
"""

import gzip
import hashlib
import io
import json
import logging
import os
import re
import warnings
from email.message import Message
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, unquote, urlsplit

from support.loopback import LoopbackServer, Reply

_MAX_PAGE_SIZE = 1000


class FakeStoreServer(LoopbackServer):
    """Objects are named by URL, such as `s3://bucket/nightly/table.parquet`."""

    scheme: str

    def create_bucket(self, name="bucket"):
        """Create a bucket that anyone may read, and return its URL."""
        with self._backend_lock:
            self._create_bucket(name)
        return f"{self.scheme}://{name}"

    def put(self, url, content, **options):
        """Store bytes or a file."""
        data = content.read_bytes() if isinstance(content, Path) else content
        with self._backend_lock:
            self._put_object(*self._split_url(url), data, **options)

    def upload(self, directory, url, **options):
        """Store every file in and below a directory, and return the URL."""
        for path in sorted(Path(directory).rglob("*")):
            if path.is_file():
                self.put(f"{url}/{path.relative_to(directory)}", path, **options)
        return url

    def get(self, url):
        with self._backend_lock:
            return self._get_object(*self._split_url(url))[0]

    def content_type(self, url):
        with self._backend_lock:
            return self._get_object(*self._split_url(url))[1]

    def names(self, url):
        """The objects below a URL, named relative to it."""
        bucket, key = self._split_url(url)
        prefix = f"{key}/" if key else ""
        with self._backend_lock:
            return sorted(
                k.removeprefix(prefix) for k in self._list_keys(bucket) if k.startswith(prefix)
            )

    def contents(self, url):
        return {name: self.get(f"{url}/{name}") for name in self.names(url)}

    def delete(self, url):
        """Remove an object, or all below a URL."""
        bucket, key = self._split_url(url)
        with self._backend_lock:
            for name in self._list_keys(bucket):
                if not key or name == key or name.startswith(f"{key}/"):
                    self._delete_object(bucket, name)

    def reset(self):
        self.clear_faults()
        self.reset_requests()
        with self._backend_lock:
            self._delete_all()

    def _split_url(self, url):
        bucket, _, key = url.removeprefix(f"{self.scheme}://").partition("/")
        return bucket, key


class FakeS3Server(FakeStoreServer):
    scheme = "s3"

    def _load_backend(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.moto_server.werkzeug_app import create_backend_app
        from moto.s3.models import s3_backends

        self._app = create_backend_app("s3")
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]

    def _build_reply(self, request):
        from werkzeug.test import EnvironBuilder, run_wsgi_app

        path, _, query = request.target.partition("?")
        environ = EnvironBuilder(
            path,
            self.endpoint,
            query,
            request.method,
            headers=list(request.headers.items()),
            data=request.body,
        ).get_environ()
        environ["RAW_URI"] = environ["REQUEST_URI"] = request.target
        chunks, status, headers = run_wsgi_app(self._app, environ, buffered=True)
        return Reply(int(status[:3]), {k.lower(): v for k, v in headers}, b"".join(chunks))

    def _build_error_reply(self, status):
        code = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}.get(status, "InternalError")
        body = f"<Error><Code>{code}</Code><Message>{code} (injected)</Message></Error>"
        return Reply(status, {"content-type": "application/xml"}, body.encode())

    def _create_bucket(self, name):
        self._backend.create_bucket(name, "us-east-1")
        actions = ["s3:GetObject", "s3:HeadObject"]  # moto treats them as two permissions
        read_statement = {"Effect": "Allow", "Principal": "*", "Action": actions}
        policy = {"Statement": [read_statement | {"Resource": f"arn:aws:s3:::{name}/*"}]}
        self._backend.put_bucket_policy(name, json.dumps(policy).encode())

    def _put_object(self, bucket, key, data, part_size=None, content_encoding=None):
        """With `part_size`, as a multipart upload, whose ETag is not the MD5 of the content."""
        if part_size is None:
            stored = self._backend.put_object(bucket, key, data)
            if content_encoding:
                stored.set_metadata({"Content-Encoding": content_encoding})
            return
        backend = self._backend
        upload = backend.create_multipart_upload(bucket, key, {}, "STANDARD", {}, None, None, None)
        parts = [
            (
                number,
                backend.upload_part(
                    bucket, upload.id, number, data[offset : offset + part_size]
                ).etag,
            )
            for number, offset in enumerate(range(0, len(data), part_size), start=1)
        ]
        backend.complete_multipart_upload(bucket, upload.id, iter(parts))

    def _get_object(self, bucket, key):
        stored_object = self._backend.get_object(bucket, key)
        return stored_object.value, stored_object.metadata.get("Content-Type")

    def _list_keys(self, bucket):
        return list(self._backend.get_bucket(bucket).keys)

    def _delete_object(self, bucket, key):
        self._backend.delete_object(bucket, key)

    def _delete_all(self):
        self._backend.reset()


class FakeGcsServer(FakeStoreServer):
    scheme = "gs"

    def get_download_url(self, url):
        """Return the HTTP URL that serves an object with its stored content type."""
        bucket, key = self._split_url(url)
        return f"{self.endpoint}/download/storage/v1/b/{bucket}/o/{quote(key, safe='')}?alt=media"

    def _load_backend(self):
        with warnings.catch_warnings(action="ignore"):  # it imports pkg_resources
            from gcp_storage_emulator import server, storage

        logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
        self._emulator = server
        self._storage = storage.Storage(use_memory_fs=True)
        # It would write its whole index out again after every change.
        self._storage._write_config_to_file = lambda: None

    def _build_reply(self, request):
        if request.headers.get("content-type", "").startswith("multipart/related"):
            return self._store_multipart_upload(request)
        # gcloud reads this before it uploads several files, and the emulator lacks it.
        if match := re.match(r"/storage/v1/b/([^/]+)/storageLayout", request.target):
            layout = {"bucket": match[1], "locationType": "region"}
            return Reply(200, {"content-type": "application/json"}, json.dumps(layout).encode())
        reply = self._call_emulator(request)
        match = re.match(r"/download/storage/v1/b/([^/]+)/o/([^?]+)", request.target)
        if not match or reply.status >= 300:
            return reply
        bucket, key = match[1], unquote(match[2])
        resource = self._storage.get_file_obj(bucket, key)
        # The emulator ignores both the generation and the encoding.
        generation = parse_qs(urlsplit(request.target).query).get("generation")
        if generation and generation != [resource["generation"]]:
            return self._build_error_reply(404)
        if resource.get("contentEncoding") == "gzip":
            if "gzip" not in request.headers.get("accept-encoding", ""):
                return Reply(200, {}, gzip.decompress(self._storage.get_file(bucket, key)))
            reply.headers["content-encoding"] = "gzip"
        return reply

    def _store_multipart_upload(self, request):
        """Unlike GCS, the emulator rejects gcloud's single-quoted boundary, and drops a charset."""
        request.headers["content-type"] = request.headers["content-type"].replace("'", '"')
        reply = self._call_emulator(request)
        if reply.status == 200:
            resource = json.loads(reply.body)
            # The first part is the metadata, and the second is the content.
            content_type = re.findall(rb"(?im)^content-type: ([^\r\n]*)", request.body)[1]
            stored_resource = self._storage.get_file_obj(resource["bucket"], resource["name"])
            stored_resource["contentType"] = content_type.decode()
        return reply

    def _call_emulator(self, request):
        reply, headers = Reply(0, {}), Message()
        for name, value in (request.headers | {"content-length": len(request.body)}).items():
            headers[name] = str(value)
        exchange = SimpleNamespace(
            path=request.target,
            headers=headers,
            server=self._http,
            storage=self._storage,
            rfile=io.BytesIO(request.body),
            wfile=io.BytesIO(),
            send_response=lambda status, _: setattr(reply, "status", status),
            send_header=lambda name, value: reply.headers.update({name.lower(): value}),
            end_headers=lambda: None,
        )
        self._emulator.Router(exchange).handle(request.method)
        reply.body = exchange.wfile.getvalue()
        url = urlsplit(request.target)
        is_listing = request.method == "GET" and re.fullmatch(r"/storage/v1/b/[^/]+/o", url.path)
        if is_listing and reply.status == 200:
            return self._paginate_listing(json.loads(reply.body), parse_qs(url.query))
        return reply

    def _paginate_listing(self, listing, query):
        """The emulator lists everything at once, with repeats. GCS sends sorted pages."""
        entries = {item["name"]: item for item in listing["items"]}
        if "delimiter" in query and "prefix" not in query:
            entries = {name: item for name, item in entries.items() if "/" not in name}
        entries |= dict.fromkeys(listing["prefixes"])
        size = min(int(query.get("maxResults", [_MAX_PAGE_SIZE])[0]), _MAX_PAGE_SIZE)
        names = sorted(name for name in entries if name > query.get("pageToken", [""])[0])
        page = {
            "content_type": "storage#objects",
            "items": [entries[name] for name in names[:size] if entries[name]],
            "prefixes": [name for name in names[:size] if not entries[name]],
            "nextPageToken": names[size - 1] if len(names) > size else None,
        }
        body = json.dumps({field: value for field, value in page.items() if value})
        return Reply(200, {"content-type": "application/json"}, body.encode())

    def _build_error_reply(self, status):
        body = json.dumps({"error": {"code": status, "message": "injected fault"}})
        return Reply(status, {"content-type": "application/json"}, body.encode())

    def _create_bucket(self, name):
        self._emulator.buckets.create_bucket(name, self._storage)

    def _put_object(self, bucket, key, data, composite=False, content_encoding=None):
        """A `composite` object has a CRC32C and no MD5."""
        objects = self._emulator.objects
        content_type, size = "application/octet-stream", str(len(data))
        resource = objects._make_object_resource(self.endpoint, bucket, key, content_type, size)
        objects._checksums(data, resource)
        if content_encoding:
            resource["contentEncoding"] = content_encoding
        if composite:
            del resource["md5Hash"]
        self._storage.create_file(bucket, key, data, resource)

    def _get_object(self, bucket, key):
        content_type = self._storage.get_file_obj(bucket, key)["contentType"]
        return self._storage.get_file(bucket, key), content_type

    def _list_keys(self, bucket):
        return list(self._storage.objects.get(bucket, {}))

    def _delete_object(self, bucket, key):
        self._storage.delete_file(bucket, key)

    def _delete_all(self):
        self._storage.wipe()


class FakeHttpServer(FakeStoreServer):
    """A static web server. Its "buckets" are top-level directories, and it lists nothing."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self._files = {}
        self._content_encodings = {}
        self.serves_ranges = True

    def create_bucket(self, name="bucket"):
        return f"{self.endpoint}/{name}"

    def _split_url(self, url):
        return super()._split_url(url.removeprefix(f"{self.endpoint}/"))

    @property
    def scheme(self):
        return urlsplit(self.endpoint).scheme

    def _build_reply(self, request):
        location = self._split_url(unquote(urlsplit(request.target).path)[1:])
        data = self._files.get(location)
        if data is None:
            return Reply(404, {})
        headers = {"etag": f'"{hashlib.sha256(data).hexdigest()[:16]}"'}
        if content_encoding := self._content_encodings[location]:
            headers["content-encoding"] = content_encoding
        range_match = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))
        if range_match and self.serves_ranges:
            return Reply(206, headers, data[int(range_match[1]) : int(range_match[2]) + 1])
        return Reply(200, headers, data)

    def _put_object(self, bucket, key, data, content_encoding=None):
        self._content_encodings[bucket, key] = content_encoding
        self._files[bucket, key] = data

    def _get_object(self, bucket, key):
        return self._files[bucket, key], None

    def _list_keys(self, bucket):
        return [key for file_bucket, key in self._files if file_bucket == bucket]

    def _delete_object(self, bucket, key):
        del self._files[bucket, key]

    def _delete_all(self):
        self._files.clear()
        self.serves_ranges = True


def redirect_clients_to_loopback(s3, gcs):
    """Point the cloud clients of this process and its children at these two servers."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCP_", "GCLOUD_", "GCSFS_", "FSSPEC_")):
            del os.environ[name]
    gcs_address = urlsplit(gcs.endpoint).netloc
    os.environ.update(
        AWS_ENDPOINT_URL=s3.endpoint,
        AWS_ACCESS_KEY_ID="loopback-key-id",
        AWS_SECRET_ACCESS_KEY="loopback-secret-key",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        STORAGE_EMULATOR_HOST=gcs.endpoint,
        CLOUDSDK_CONFIG=os.devnull,
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=gcs_address,
        GCE_METADATA_IP=gcs_address,
        GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    )
