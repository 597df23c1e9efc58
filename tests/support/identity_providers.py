"""A real OpenID Connect provider on loopback, and a project whose console trusts it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.shops import shop

LIBRARY = Path(sys.prefix, "lib", "node_modules", "oidc-provider")
SECRET = "made-up-client-secret"
SETTINGS = """
[secrets]
oidc = {{ env = "OIDC_SECRET" }}

[sign_in]
issuer = "{issuer}"
client_id = "console"
label = "Acme"
roles = {{ viewer = "staff", approver = ["leads", "network"] }}
groups = {{ netsec = "network" }}
"""


class IdentityProvider:
    """The running provider, with the people and the client that it knows."""

    def __init__(self, issuer, file):
        self.issuer, self._file = issuer, file
        self.reset()

    def reset(self):
        self._directory = {"people": {}}
        self.person("ida", groups=["staff", "network", "chess"])

    def set(self, **entries):
        self._directory |= entries
        self._file.write_text(json.dumps(self._directory))

    def person(self, name, **claims):
        known = {"email": f"{name}@acme.test", "email_verified": True} | claims
        self.set(people=self._directory["people"] | {name: known})

    def register(self, console_url, public=False):
        proof = {"token_endpoint_auth_method": "none"} if public else {"client_secret": SECRET}
        client = {"client_id": "console", "redirect_uris": [f"{console_url}/sign-in/callback"], **proof}
        self.set(clients={"console": client})

    def shop(self, project, more='client_secret = "oidc"'):
        """`more` goes into `[sign_in]`."""
        file = shop(project).root / "checkrein.toml"
        file.write_text(file.read_text() + SETTINGS.format(issuer=self.issuer) + more)
        return project


@contextmanager
def identity_provider(folder):
    assert LIBRARY.is_dir(), "oidc-provider is missing; run scripts/install-programs"
    file = folder / "directory.json"
    command = ["node", Path(__file__).with_name("identity_provider.mjs"), LIBRARY, file]
    # It ends when its input is closed.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        issuer = process.stdout.readline().strip()
        assert issuer.startswith("http://"), issuer
        yield IdentityProvider(issuer, file)
