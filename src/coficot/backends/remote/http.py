"""One HTTP exchange, by aiohttp. It is slow to import, so `connection.py` does so on first use."""

import asyncio
import os
import re
import ssl
import weakref
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import IO, Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import truststore
from yarl import URL

from coficot.backends.remote.errors import HttpError
from coficot.errors import needs_extra

CONNECT_SECONDS = 10.0
# uvicorn and llama-server close an idle connection after 5 s, and a request sent just then is lost.
KEEP_ALIVE_SECONDS = 4.0
LONGEST_HEADER = 1 << 16

_TIMEOUTS = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS)


class Response:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self._response = response

    async def read(self) -> bytes:
        return await self._response.read()

    async def text(self) -> str:
        return (await self.read()).decode(errors="replace")

    def pieces(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def events(self) -> AsyncIterator[str]:
        """The data of each server-sent event."""
        unfinished, data = bytearray(), list[bytearray]()
        async for piece in self.pieces():
            unfinished += piece
            if b"\n" not in piece:
                continue
            *lines, unfinished = unfinished.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    data.append(line[5:].strip())
                elif data and not line.strip():
                    yield b"\n".join(data).decode(errors="replace")
                    data = []


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """Closing a `Solver` is optional, and aiohttp would complain on standard error."""


class Pool:
    """The open connections to one server, for one event loop."""

    def __init__(self, root: str) -> None:
        url = URL(root)
        tls = _tls() if url.scheme == "https" else True
        options: dict[str, Any] = {"limit": 0, "keepalive_timeout": KEEP_ALIVE_SECONDS, "ssl": tls}
        self._proxy = _proxy_for(url)
        if self._proxy and self._proxy.startswith("socks"):
            connector, self._proxy = _socks_connector(self._proxy, **options), None
        else:
            connector = _Connector(**options)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUTS,
            max_field_size=LONGEST_HEADER,
        )
        weakref.finalize(self, self._session.detach)  # Or it would complain, as a connector does.

    @asynccontextmanager
    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], content: Any, seconds: float
    ) -> AsyncIterator[Response]:
        """`content` may be a `form`. A failure is an `HttpError`, in the block too."""
        if isinstance(content, aiohttp.FormData):
            headers = {name: own for name, own in headers.items() if name != "Content-Type"}
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method,
                    URL(url, encoded=True),
                    headers=headers,
                    data=content,
                    proxy=self._proxy,
                    # A redirect would take the user's headers to wherever it points.
                    allow_redirects=False,
                ) as response,
            ):
                yield Response(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _explained(error, seconds) from None

    async def aclose(self) -> None:
        await self._session.close()


def form(fields: Mapping[str, str], name: str, file: IO[bytes]) -> aiohttp.FormData:
    content = aiohttp.FormData(fields)
    content.add_field("file", file, filename=name, content_type="application/jsonl")
    return content


@cache
def _tls() -> ssl.SSLContext:
    """The system's certificates, unless the environment names others."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` would do it in a thread for every call."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    # The standard library matches names alone, and not ranges such as 10.0.0.0/8.
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(url.host or "") in ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _socks_connector(proxy: str, **options: Any) -> aiohttp.TCPConnector:
    with needs_extra("socks", "The environment's SOCKS proxy"):
        from aiohttp_socks import (
            ProxyConnectionError,
            ProxyConnector,
            ProxyError,
            ProxyTimeoutError,
        )

    class Connector(ProxyConnector, _Connector):
        async def connect(self, *arguments: Any, **named: Any) -> Any:
            try:
                return await super().connect(*arguments, **named)
            except (ProxyError, ProxyConnectionError, ProxyTimeoutError, EOFError):
                raise HttpError("the proxy made no connection") from None

    # `socks5h` and `socks4a` have the proxy look up names, which this always does.
    address = re.sub(r"^socks(?:5h|(4)a|)://", lambda m: f"socks{m[1] or 5}://", proxy)
    try:
        connector: aiohttp.TCPConnector = Connector.from_url(address, rdns=True, **options)
    except ValueError:
        raise HttpError("the proxy's URL is not valid") from None
    return connector


def _explained(error: Exception, seconds: float) -> HttpError:
    """In our own words, since aiohttp's hold the address."""
    match error:
        case aiohttp.ConnectionTimeoutError():
            return HttpError("connecting timed out")
        case TimeoutError():
            return HttpError(f"timed out after {seconds:g} s", lost=True, timed_out=True)
        case aiohttp.ClientConnectorCertificateError():
            return HttpError("its certificate is not trusted")
        case aiohttp.ClientSSLError():
            return HttpError("the TLS handshake failed")
        case aiohttp.ClientConnectorDNSError():
            return HttpError("its name is not known")
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return HttpError("the proxy made no connection")
        case aiohttp.ClientConnectorError():
            return HttpError(os.strerror(error.errno) if error.errno else "connecting failed")
        case aiohttp.ClientResponseError():
            return HttpError("its reply is not HTTP", lost=True)
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return HttpError("its URL, or the proxy's, is not valid")
    return HttpError("the connection was dropped", lost=True)
