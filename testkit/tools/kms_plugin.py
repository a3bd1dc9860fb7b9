#!/usr/bin/env python3
"""A toy Kubernetes KMS plugin for tests. It protects nothing: its keys are public.

Serves the v1beta1 and v2 APIs on one unix socket. Wrapping is

    ciphertext = nonce (12 random bytes) || AES-256-GCM(KEK, nonce, plaintext, no AAD)
    KEK        = SHA-256(key id as UTF-8)

The v1beta1 API has no key ids, so it always uses the id "v1".

Needs: pip install grpcio cryptography
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

V1_KEY_ID = "v1"
DEFAULT_V2_KEY_ID = "kek-1"
NONCE_LEN = 12

Fields = dict[int, list[bytes]]
Method = Callable[[Fields], bytes]


# Protobuf. Every field of both APIs is length-delimited, so that is all we speak.


def put_varint(n: int) -> bytes:
    out = bytearray()
    while n > 0x7F:
        out.append(n & 0x7F | 0x80)
        n >>= 7
    out.append(n)
    return bytes(out)


def take_varint(buf: bytes, pos: int) -> tuple[int, int]:
    n = 0
    for i, byte in enumerate(buf[pos : pos + 10]):
        n |= (byte & 0x7F) << (7 * i)
        if byte < 0x80:
            return n, pos + i + 1
    raise ValueError("bad varint")


def field(number: int, value: bytes | str) -> bytes:
    raw = value.encode() if isinstance(value, str) else value
    return put_varint(number << 3 | 2) + put_varint(len(raw)) + raw


def parse(buf: bytes) -> Fields:
    fields: Fields = {}
    pos = 0
    while pos < len(buf):
        tag, pos = take_varint(buf, pos)
        if tag & 7 != 2:
            raise ValueError(f"unexpected wire type {tag & 7}")
        size, pos = take_varint(buf, pos)
        if pos + size > len(buf):
            raise ValueError("truncated field")
        fields.setdefault(tag >> 3, []).append(buf[pos : pos + size])
        pos += size
    return fields


def last(fields: Fields, number: int) -> bytes:
    """A singular field: the last occurrence wins, and an absent one is empty."""
    return fields.get(number, [b""])[-1]


# Key wrapping.


def kek(key_id: str) -> AESGCM:
    return AESGCM(hashlib.sha256(key_id.encode()).digest())


def wrap(key_id: str, plaintext: bytes) -> bytes:
    nonce = os.urandom(NONCE_LEN)
    return nonce + kek(key_id).encrypt(nonce, plaintext, None)


def unwrap(key_id: str, ciphertext: bytes) -> bytes:
    try:
        return kek(key_id).decrypt(ciphertext[:NONCE_LEN], ciphertext[NONCE_LEN:], None)
    except InvalidTag:
        raise ValueError(f"not wrapped by key {key_id!r}") from None


# The two services.


class V1Beta1:
    @staticmethod
    def require_version(request: Fields) -> None:
        if last(request, 1) != b"v1beta1":
            raise ValueError("the request's version must be v1beta1")

    def version(self, request: Fields) -> bytes:
        self.require_version(request)
        return field(1, "v1beta1") + field(2, "toy-kms") + field(3, "0.1.0")

    def encrypt(self, request: Fields) -> bytes:
        self.require_version(request)
        return field(1, wrap(V1_KEY_ID, last(request, 2)))

    def decrypt(self, request: Fields) -> bytes:
        self.require_version(request)
        return field(1, unwrap(V1_KEY_ID, last(request, 2)))


class V2:
    def __init__(
        self, key_id_file: Path | None, status_file: Path | None, annotations: Mapping[str, str]
    ) -> None:
        self.key_id_file = key_id_file
        self.status_file = status_file
        self.uids: set[bytes] = set()
        self.annotations = annotations

    def key_id(self) -> str:
        """The current key id; the default if there is no file or it is blank."""
        if self.key_id_file is None:
            return DEFAULT_V2_KEY_ID
        try:
            return self.key_id_file.read_text(encoding="utf-8").strip() or DEFAULT_V2_KEY_ID
        except FileNotFoundError:
            return DEFAULT_V2_KEY_ID

    def status(self, _request: Fields) -> bytes:
        answer = {"version": "v2", "healthz": "ok", "key_id": self.key_id()}
        if self.status_file and self.status_file.exists():
            answer |= json.loads(self.status_file.read_text(encoding="utf-8"))
        return field(1, answer["version"]) + field(2, answer["healthz"]) + field(3, answer["key_id"])

    def require_fresh_uid(self, request: Fields) -> None:
        uid = last(request, 2)
        if not uid or uid in self.uids:
            raise ValueError("each request needs a fresh uid")
        self.uids.add(uid)

    def encrypt(self, request: Fields) -> bytes:
        self.require_fresh_uid(request)
        key_id = self.key_id()
        entries = (field(3, field(1, k) + field(2, v)) for k, v in self.annotations.items())
        return field(1, wrap(key_id, last(request, 1))) + field(2, key_id) + b"".join(entries)

    def decrypt(self, request: Fields) -> bytes:
        self.require_fresh_uid(request)
        entries = (parse(entry) for entry in request.get(4, []))
        sent = {last(entry, 1).decode(): last(entry, 2).decode() for entry in entries}
        if self.annotations and sent != self.annotations:
            raise ValueError("the annotations did not come back unchanged")
        return field(1, unwrap(last(request, 3).decode(), last(request, 1)))


def service(package: str, methods: Mapping[str, Method]) -> grpc.GenericRpcHandler:
    def handler(method: Method) -> grpc.RpcMethodHandler[bytes, bytes]:
        def call(request: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                return method(parse(request))
            except ValueError as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

        return grpc.unary_unary_rpc_method_handler(call)

    handlers = {name: handler(method) for name, method in methods.items()}
    return grpc.method_handlers_generic_handler(f"{package}.KeyManagementService", handlers)


def annotation(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description="A toy Kubernetes KMS plugin for tests.")
    parser.add_argument("socket", help="socket path, or @NAME for a Linux abstract socket")
    parser.add_argument(
        "--key-id-file",
        type=Path,
        metavar="F",
        help=f"holds the current v2 key id, re-read on every call (default {DEFAULT_V2_KEY_ID})",
    )
    parser.add_argument(
        "--status-file",
        type=Path,
        metavar="F",
        help="if it exists, a JSON object whose version, healthz or key_id replace those of Status",
    )
    parser.add_argument(
        "--annotation",
        type=annotation,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="add to each v2 Encrypt response, and require in each Decrypt; repeatable",
    )
    args = parser.parse_args()

    v1 = V1Beta1()
    v2 = V2(args.key_id_file, args.status_file, dict(args.annotation))
    server = grpc.server(
        ThreadPoolExecutor(max_workers=4),
        handlers=[
            service("v1beta1", {"Version": v1.version, "Encrypt": v1.encrypt, "Decrypt": v1.decrypt}),
            service("v2", {"Status": v2.status, "Encrypt": v2.encrypt, "Decrypt": v2.decrypt}),
        ],
    )
    socket: str = args.socket
    address = f"unix-abstract:{socket[1:]}" if socket.startswith("@") else f"unix:{socket}"
    server.add_insecure_port(address)
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: server.stop(grace=1))
    server.start()
    print(f"listening on {socket}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
