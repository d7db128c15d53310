"""Nobody uses the page without its token, and a proxy's defaults do not get in the way."""

import base64
import re
import signal
import stat

import pytest

from streamblr.service.access import Access
from tests.support.service import SECRET, as_owner, fetch, page_of

MUTE = {"verb": "mute", "watch": "a"}


@pytest.fixture
def plan(config, tmp_path):
    (tmp_path / "in.csv").write_text("y\n1\n")
    config({"name": "a", "source": "in.csv", "follow": True, "target": "y", "lags": [1]}, web=0)


def test_the_service_makes_a_private_token_and_status_prints_a_link(plan, serve, cli, tmp_path):
    url = page_of(running := serve("serving"))
    as_json = {"Content-Type": "application/json"}
    for path in "", "front", "chart?watch=a", "status", "?token=wrong", "?token=%C3%A9":
        assert fetch(url + path)[0] == 401
    assert fetch(url + "answer", MUTE, **as_json)[0] == 401
    status, shell = fetch(url, Cookie="streamblr_has_ticket=1")
    assert status == 200 and "<section" not in shell and 'name="ticket" content' not in shell
    assert fetch(url + "status", Cookie="streamblr_has_ticket=1")[0] == 401

    token = (path := tmp_path / "state/web.token").read_text().strip()
    said = cli("status", tmp_path / "plant.toml").out
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert token not in said + running.log.read_text()
    assert "Needs you now" in fetch(re.search(r"http\S+", said.splitlines()[-1])[0])[1]
    password = base64.b64encode(f"anyone:{token}".encode()).decode()
    assert fetch(url, Authorization=f"Basic {password}")[0] == 200
    running.stop(signal.SIGTERM)
    assert fetch(page_of(serve("serving")), Authorization=f"Bearer {token}")[0] == 200


def test_a_given_token_reaches_no_file_and_no_page(plan, serve, tmp_path):
    url = page_of(serve("serving", STREAMBLR_WEB_TOKEN=SECRET * 2))
    assert fetch(url, Authorization=f"Bearer {SECRET}")[0] == 401
    status, text = fetch(url, Authorization=f"Bearer {SECRET * 2}")
    assert status == 200 and SECRET not in text and not (tmp_path / "state/web.token").exists()


def test_a_proxy_may_change_the_host_but_another_site_is_refused(plan, serve, tmp_path):
    url, owner = page_of(serve("serving")), as_owner(tmp_path)
    proxied = {"Origin": "https://plant.example", "Host": "upstream"}
    assert fetch(url + "answer", MUTE, **owner | proxied)[0] == 200
    assert fetch(url + "site/plant/answer", MUTE, **owner | proxied)[0] == 200
    assert (fetch(url + "plant/", **owner)[0], fetch(url + "plant/status")[0]) == (200, 401)
    assert fetch(url + "answer", MUTE, **owner | {"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert fetch(url + "answer", MUTE, **owner | {"Content-Type": "text/plain"})[0] == 415
    refusal = fetch(url + "answer", MUTE | {"watch": "b"}, **owner)
    assert refusal == (400, "there is no watch 'b'; they are 'a'")


def test_a_ticket_holds_only_for_its_time_and_its_token():
    access = Access("one token")
    ticket = access.ticket(60)
    assert access.admits(ticket.encode()) and not access.admits(access.ticket(-1).encode())
    assert not Access("another").admits(ticket.encode())
    assert not access.admits(f"9{ticket}".encode())
