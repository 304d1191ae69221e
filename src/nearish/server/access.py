"""Who may ask: programs on this machine or with the token, and no web page but the server's own."""

import hmac
import ipaddress
import re
from functools import lru_cache

from starlette.types import Scope

from nearish.errors import InputError
from nearish.server.limits import Refusal

DOCS, ASSETS, OPENAPI = "/docs", "/docs-assets", "/openapi.json"
OPEN = {"/", DOCS, OPENAPI, "/health"}  # these say nothing about the index, so they need no token

TOKEN = re.compile(r"[!-~]{16,1024}")


def check_token(token: str) -> None:
    if not TOKEN.fullmatch(token):
        raise InputError(
            "the token must be 16 to 1,024 ASCII characters with no spaces; "
            'make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    name = re.sub(r":[0-9]*\Z", "", host.decode("latin-1").lower())
    return name == "localhost" or is_loopback(name.removeprefix("[").removesuffix("]"))


def _from_another_origin(headers: dict[bytes, bytes]) -> bool:
    """Browsers set these headers, and a page cannot. Another port of this host is another origin."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def admit(scope: Scope, token: bytes | None) -> None:
    headers, path = dict(scope["headers"]), scope["path"]
    # By pointing its own name at loopback (DNS rebinding), a page is of the same origin. It still sends that name.
    if token is None and not _names_this_machine(headers.get(b"host", b"")):
        raise Refusal(403, "without a token, the Host header must be localhost or a loopback address")
    link_to_docs = path in ("/", DOCS) and headers.get(b"sec-fetch-dest") == b"document"
    if _from_another_origin(headers) and not link_to_docs:
        raise Refusal(403, "web pages of other origins may not use this server; call it from a program")
    if token is not None and path not in OPEN and not path.startswith(f"{ASSETS}/"):
        scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
        if not (scheme.lower() == b"bearer" and hmac.compare_digest(offered.strip(), token)):
            raise Refusal(401, "the token is missing or wrong; send the header Authorization: Bearer TOKEN")
