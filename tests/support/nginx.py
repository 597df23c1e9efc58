"""Real nginx on loopback, with TLS, and with the `location` block that the manual gives."""

import grp
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.consoles import until

MANUAL = Path(__file__).parents[2] / "docs" / "api.md"
# Only root heeds `user`, whose default names a group that Debian lacks.
CONFIGURATION = """
user root {group}; daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    {location}
  }}
}}
"""


def _key_and_certificate():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day, pem = x509.Name.from_rfc4514_string("CN=console"), timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


@contextmanager
def nginx(folder, upstream):
    """Gives the https:// origin that leads to the origin `upstream`."""
    program = shutil.which("nginx") or shutil.which("nginx", path=Path(sys.prefix, "nginx", "sbin"))
    assert program, "nginx is missing; run scripts/install-programs"
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "tls.pem").write_bytes(_key_and_certificate())
    location = location.replace("http://127.0.0.1:8765", upstream)
    (folder / "nginx.conf").write_text(
        CONFIGURATION.format(port=port, location=location, group=grp.getgrgid(0).gr_name)
    )
    with subprocess.Popen([program, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            # It writes this file once it listens.
            until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None, "nginx did not start"
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
