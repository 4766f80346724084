import time

import httpx
import pytest

from cbcdmon.daemon.api.guard import session_cookie
from tests.support.daemon import cbcdmon


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 404),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 404),
        ({"Host": "[::1]:1", "Sec-Fetch-Site": "same-origin"}, 404),
        ({"Host": "desk.test", "Origin": "https://desk.test"}, 404),
        ({"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}, 403),
        ({"Host": "127.0.0.1.elsewhere.test"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_pages_cannot_drive_the_api_on_loopback(site, headers, status):
    """404 is the route's own answer: the request got through."""
    response = site.daemon.request("DELETE", "/api/v1/streams/absent", headers=headers)
    assert response.status_code == status


def test_other_pages_may_link_to_the_console_but_not_embed_it(site):
    for kind, status in {"document": 200, "iframe": 403, "image": 403}.items():
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": kind}
        assert site.daemon.request("GET", "/", headers=headers).status_code == status


def test_with_a_token_every_route_but_the_probes_needs_it(locked):
    daemon, token = locked
    bearer = {"Authorization": f"Bearer {token}"}
    paths = daemon.request("GET", "/api/v1/openapi.json", headers=bearer).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", path) for path in ("/", "/console/app.js", "/api/v1/openapi.json")]
    assert len(routes) > 25
    for headers in ({}, {"Authorization": f"Bearer {token}x"}, {"Authorization": b"Bearer \xe9"}):
        answered = [
            p for m, p in routes if daemon.request(m, p, headers=headers).status_code != 401
        ]
        assert answered == ["/healthz", "/readyz"]


def test_a_session_cookie_is_not_the_token_and_runs_out(locked):
    daemon, token = locked
    url = f"{daemon.url}/api/v1"
    with httpx.Client(trust_env=False) as client:
        signed_in = client.post(f"{url}/session", headers={"Authorization": f"Bearer {token}"})
        [(name, value)] = signed_in.cookies.items()
        assert token not in value
        assert client.get(f"{url}/status").status_code == 200
        assert client.post(f"{url}/session").status_code == 401
    later = int(time.time()) + 60
    for cookie in (session_cookie(token, 1), session_cookie("other", later), "9" + value, "x"):
        response = daemon.request("GET", "/api/v1/status", headers={"Cookie": f"{name}={cookie}"})
        assert response.status_code == 401


def test_listening_beyond_loopback_needs_a_token(tmp_path):
    (tmp_path / "c.toml").write_text('library = "l"\n[http]\nlisten = "0.0.0.0:0"\n')
    checked = cbcdmon("check", "--config", tmp_path / "c.toml")
    assert (checked.returncode, "needs a token" in checked.stderr) == (2, True)
