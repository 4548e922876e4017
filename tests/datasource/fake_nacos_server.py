"""A fake server for Nacos's configuration API, with the replies of 2.5.1 and 3.0.3."""

import argparse
import hashlib
import json
import secrets
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

type Key = tuple[str, str, str]  # data id, group, namespace
type Config = tuple[str, str]  # content, type

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("port", type=int)
parser.add_argument("--version", default="2.5.1")
parser.add_argument("--v3-only", action="store_true")
parser.add_argument("--password", help="of the user nacos; turns authentication on")
parser.add_argument("--token-ttl", type=int, default=18000)
parser.add_argument("--lag", type=float, default=0.02, help="seconds until reads see a write")
parser.add_argument("--tls", action="store_true", help="use cert.pem and key.pem")
parser.add_argument("--padding", type=int, default=0, help="values to add to each envelope")
options = parser.parse_args()

changed = threading.Condition()
database: dict[Key, Config] = {}
cache: dict[Key, Config] = {}
tokens: dict[str, float] = {}


def compute_md5(config: Config | None) -> str:
    return hashlib.md5(config[0].encode()).hexdigest() if config else ""


def refresh_cache(key: Key) -> None:
    with changed:
        cache.pop(key, None)
        if key in database:
            cache[key] = database[key]
        changed.notify_all()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    form: dict[str, str]
    is_v3: bool

    def send_reply(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        if options.padding and isinstance(body, dict):
            body = {**body, "padding": [{}] * options.padding}
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def send_failure(self, status: int, message: str) -> None:
        self.send_reply(status, {"status": status, "message": message})

    def get_key(self) -> Key:
        group, namespace = ("groupName", "namespaceId") if self.is_v3 else ("group", "tenant")
        return self.form["dataId"], self.form[group], self.form.get(namespace, "")

    def handle_login(self) -> None:
        if (self.form["username"], self.form["password"]) != ("nacos", options.password):
            self.send_reply(500 if self.is_v3 else 403, "user not found!")
            return
        token = secrets.token_urlsafe()
        tokens[token] = time.monotonic() + options.token_ttl
        self.send_reply(200, {"accessToken": token, "tokenTtl": options.token_ttl})

    def handle_get(self) -> None:
        config = cache.get(self.get_key())
        if self.is_v3 and config:
            data = {"content": config[0], "contentType": config[1], "md5": compute_md5(config)}
            self.send_reply(200, {"code": 0, "message": "success", "data": data})
        elif self.is_v3:
            self.send_reply(200, {"code": 20004, "message": "resource not found", "data": None})
        elif config:
            headers = {"Content-MD5": compute_md5(config), "Config-Type": config[1]}
            self.send_reply(200, config[0], headers)
        else:
            self.send_reply(404, "config data not exist\n")

    def handle_write(self) -> None:
        key, expected = self.get_key(), self.headers["casMd5"]
        with changed:
            stored = not expected or key not in database or compute_md5(database[key]) == expected
            if self.command == "DELETE":
                database.pop(key, None)
            elif stored:
                database[key] = self.form["content"], self.form.get("type", "text")
        if options.lag:
            threading.Timer(options.lag, refresh_cache, [key]).start()
        else:
            refresh_cache(key)

        reason = "Cas publish fail, server md5 may have changed."
        if stored:
            envelope = {"code": 0, "message": "success", "data": True}
            self.send_reply(200, envelope if self.is_v3 else "true")
        elif self.is_v3:
            self.send_reply(500, {"code": 20005, "message": "resource conflict", "data": reason})
        else:
            self.send_reply(500, "false" if options.version >= "3" else f"caused: {reason};")

    def handle_listen(self) -> None:
        entries = [(entry + "\2").split("\2")
                   for entry in self.form["Listening-Configs"].split("\1")[:-1]]

        def find_changed_keys() -> list[Key]:
            return [(e[0], e[1], e[3]) for e in entries
                    if compute_md5(cache.get((e[0], e[1], e[3]))) != e[2]]

        timeout_s = int(self.headers["Long-Pulling-Timeout"]) / 1000
        with changed:
            keys = changed.wait_for(find_changed_keys, timeout_s)
        names = "".join("\2".join(filter(None, key)) + "\1" for key in keys)
        self.send_reply(200, quote(names) + "\n" if keys else "")

    def handle_request(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.form = dict(parse_qsl(f"{url.query}&{body}"))
        self.is_v3 = url.path.startswith("/nacos/v3/")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        has_valid_token = tokens.get(token, 0) >= time.monotonic()
        handler = {
            "/nacos/v1/auth/users/login": self.handle_login,
            "/nacos/v3/auth/user/login": self.handle_login,
            "/nacos/v1/cs/configs": self.handle_get if self.command == "GET" else self.handle_write,
            "/nacos/v1/cs/configs/listener": self.handle_listen,
            "/nacos/v3/client/cs/config": self.handle_get,
            "/nacos/v3/admin/cs/config": self.handle_write,
        }.get(url.path)

        if url.path == "/nacos/v1/console/server/state" and options.version < "3":
            self.send_reply(200, {"version": options.version})
        elif not handler or (self.is_v3 and options.version < "3"):
            self.send_failure(404, f"No endpoint {self.command} {url.path}.")
        elif options.v3_only and not self.is_v3:
            self.send_failure(410, "Current API will be deprecated")
        elif options.password and handler != self.handle_login and not has_valid_token:
            self.send_failure(403, "token invalid!")
        elif len(body) > 2 << 20:
            self.send_reply(500, "caused: Required request parameter 'dataId' is not present;")
        else:
            handler()

    do_GET = do_POST = do_DELETE = handle_request


ThreadingHTTPServer.request_queue_size = 64
server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
if options.tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True,
                                        do_handshake_on_connect=False)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
