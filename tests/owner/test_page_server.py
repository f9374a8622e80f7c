"""Who the page's server answers."""

from urllib.parse import urldefrag

import pytest
import urllib3
from coincurve import PrivateKey

from pakt.onboarding import steps
from pakt.page import Desk, Page
from pakt.profile import Profile

KEY = PrivateKey().public_key.format()
PROFILE = Profile(
    mrenclave=[bytes(32)],
    witness_key=KEY,
    attestor_key=KEY,
    deployment_id=bytes(32),
    host="127.0.0.1:0",
    owner=b"o" * 20,
)


@pytest.fixture
def now():
    return [1_800_000_000_000]


@pytest.fixture
def page(now):
    with Page(PROFILE, lambda: now[0], dashboard=False) as serving:
        yield serving


def post(base, name, secret, body=None, **headers):
    headers = {"Origin": base.rstrip("/"), "Authorization": f"Bearer {secret}", **headers}
    return urllib3.request("POST", f"{base}api/{name}", json=body or {}, headers=headers)


def test_a_link_gives_one_session_and_is_not_one(page):
    base, token = urldefrag(page.link())
    assert post(base, "state", token).status == post(base, "state", "").status == 401
    session = post(base, "session", token).json()["session"]
    assert post(base, "session", token).status == post(base, "session", session).status == 401
    assert post(base, "state", session).status == 200


def test_a_link_expires(page, now):
    base, token = urldefrag(page.link())
    now[0] += 3_600_001
    assert post(base, "session", token).status == 401


def test_new_links_do_not_end_an_open_session(page):
    base, token = urldefrag(page.link())
    session = post(base, "session", token).json()["session"]
    for _ in range(100):
        page.link()
    assert post(base, "state", session).status == 200


@pytest.mark.parametrize(
    "header", [{"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Host": "other.invalid"}]
)
def test_another_site_is_refused_and_does_not_use_up_the_link(page, header):
    base, token = urldefrag(page.link())
    assert post(base, "session", token, **header).status == 403
    assert post(base, "session", token).status == 200


def test_only_the_pages_own_files_are_served_under_a_strict_policy(page):
    base, _ = urldefrag(page.link())
    policy = urllib3.request("GET", base).headers["Content-Security-Policy"]
    assert base.startswith("http://127.0.0.1:") and "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy and "http" not in policy
    assert urllib3.request("GET", f"{base}site.py").status == 404


def test_a_session_cannot_act_without_the_owners_signature(page, now):
    base, token = urldefrag(page.link(Desk(steps.disable(PROFILE, lambda: now[0]))))
    session = post(base, "session", token).json()["session"]
    step = post(base, "state", session).json()["step"]["id"]
    signed = {"step": step, "signature": "0x" + "11" * 64 + "1b"}
    assert "nothing was prepared" in post(base, "sign", session, signed).json()["error"]
    assert post(base, "prepare", session, {"step": step, "chain_id": 1}).status == 200
    assert "the signature is not that of" in post(base, "sign", session, signed).json()["error"]
    assert post(base, "state", session).json()["step"]["id"] == step


def test_a_confirmation_counts_only_for_the_request_that_was_shown(page, now):
    base, token = urldefrag(page.link(Desk(steps.disable(PROFILE, lambda: now[0]))))
    session = post(base, "session", token).json()["session"]
    step = post(base, "state", session).json()["step"]["id"]
    assert b"no longer open" in post(base, "prepare", session, {"step": "another", "chain_id": 1}).data
    assert post(base, "prepare", session, {"step": step, "chain_id": 1}).status == 200
    signed = {"step": "another", "signature": "0x" + "11" * 64 + "1b"}
    assert b"nothing was prepared" in post(base, "sign", session, signed).data
