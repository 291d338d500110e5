"""Keys go to their own server, and nowhere else."""

import logging
import re
import traceback
from base64 import b64encode

import pytest
from pydantic import ValidationError

from coficot.backends.remote import ServerSettings
from tests.remote.support import ask, ask_once, connect, wave
from tests.support.mock_server import Http, MockServer, error

KEY = "sk-made-up-0123456789"
BASIC = b64encode(f"me:{KEY}".encode()).decode()

PLACES = {
    "api_key": lambda url: {"url": url, "api_key": KEY},
    "header": lambda url: {"url": url, "headers": {"api-key": KEY}},
    "query": lambda url: {"url": f"{url}?key={KEY}"},
    "path": lambda url: {"url": url},
    "login": lambda url: {"url": url.replace("//", f"//me:{KEY}@")},
}


def holds_key(text):
    return KEY in text or BASIC in text


@pytest.mark.parametrize("place", PLACES)
async def test_a_key_that_the_server_echoes_reaches_no_error_log_or_setting(place, caplog):
    def echo(body):
        call = server.calls[-1]
        sent = [call.target, call.headers.get("authorization"), call.headers.get("api-key")]
        return error(401, f"Refused {sent}")

    caplog.set_level(logging.DEBUG)
    with MockServer(faults=echo, root=f"/{KEY}/v1" if place == "path" else "/v1") as server:
        async with connect(**PLACES[place](server.url)) as generator:
            (failure,) = await ask(generator, wave())
            identity = await generator.open()
    assert holds_key(str(echo({})))
    assert "***" in str(failure.error)
    settings = generator.settings
    shown = [failure, identity, settings, settings.model_dump_json(), caplog.text]
    assert not holds_key(f"{shown} {traceback.format_exception(failure.error)}")


@pytest.mark.parametrize(
    "part", ["sk-made-***6789", "sk-mad…6789", "ending in '6789'", "up-01234567"]
)
async def test_a_part_of_a_key_is_hidden_too(part):
    with MockServer(faults=[error(401, f"Wrong key: {part}.")]) as server:
        (failure,) = await ask_once(server, wave(), api_key=KEY)
    words = failure.error.http.message
    assert words.startswith("Wrong key: ") and not re.search(r"mad|\d", words)


@pytest.mark.parametrize(
    "settings",
    [{"api_key": f"{KEY}\nx"}, {"headers": {"a": f"{KEY}é"}}, {"base_url": f"ftp://{KEY}@host"}],
)
def test_a_refused_setting_is_not_quoted(settings):
    with pytest.raises(ValidationError) as refusal:
        ServerSettings(**settings)
    assert KEY not in str(refusal.value)


async def test_a_server_without_a_key_is_not_sent_the_environments(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    with MockServer() as server:
        await ask_once(server, wave(), api_key=None)
    assert not holds_key(str(server.calls))
    assert "authorization" not in server.calls[0].headers


async def test_a_redirect_is_not_followed():
    with MockServer() as other:
        moved = Http(307, headers={"location": f"{other.url}/chat/completions"})
        with MockServer(faults=[moved]) as server:
            (failure,) = await ask_once(server, wave(), headers={"api-key": KEY})
    assert (failure.error.status, other.calls) == (307, [])


async def test_the_environment_names_the_account_to_bill(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    with MockServer() as server:
        await ask_once(server, wave(), headers={"OpenAI-Project": "proj-2"})
    sent = server.calls[0].headers
    assert (sent["openai-organization"], sent["openai-project"]) == ("org-1", "proj-2")
