"""A real mail server and a real webhook, on loopback."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
from email import message_from_bytes, policy
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

PASSWORD = "correct horse"
HOOK_PATH = "/services/swordfish"


class MailServer:
    """With any security it wants the login of `rota`. `settings` is its part of a cluster file."""

    def __init__(self, folder: Path, security: str = "starttls") -> None:
        self.messages: list[EmailMessage] = []
        self.recipients: list[list[str]] = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.settings = {"host": "127.0.0.1", "port": port, "security": security, "sender": "rota@lab.test"}
        self.settings["domain"] = "lab.test"
        options = {}
        if security != "none":
            (folder / "password").write_text(f"{PASSWORD}\n")
            tls, ca_file = _certificate(folder)
            self.settings |= {"user": "rota", "password_file": str(folder / "password"), "ca_file": ca_file}
            options = {"authenticator": _check_login, "auth_required": True}
            if security == "tls":
                options |= {"ssl_context": tls, "auth_require_tls": False}  # it only knows of STARTTLS
            else:
                options |= {"tls_context": tls, "require_starttls": True}
        self._server = Controller(self, "127.0.0.1", port, server_hostname="mail", ready_timeout=30, **options)

    def __enter__(self) -> "MailServer":
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    async def handle_DATA(self, _server, _session, envelope) -> str:
        self.recipients.append(envelope.rcpt_tos)
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


class Webhook:
    def __init__(self, folder: Path) -> None:
        self.status = 200
        self.paths: list[str] = []  # of every request
        self.taken: list[dict] = []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), hook.status
                hook.paths.append(self.path)
                if status == 200:
                    hook.taken.append(json.loads(body))
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url_file = folder / "webhook"
        self.url_file.write_text(f"http://127.0.0.1:{self._server.server_port}{HOOK_PATH}\n")
        self.settings = {"url_file": str(self.url_file)}

    def __enter__(self) -> "Webhook":
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _check_login(_server, _session, _envelope, _mechanism, given) -> AuthResult:
    return AuthResult(success=(given.login, given.password) == (b"rota", PASSWORD.encode()), handled=False)


def _certificate(folder: Path) -> tuple[ssl.SSLContext, str]:
    if not shutil.which("openssl"):
        pytest.skip("certificates are made with openssl")
    cert, key = folder / "mail.pem", folder / "mail.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mail"
    flags = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *flags], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    return tls, str(cert)
