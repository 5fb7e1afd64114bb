import logging
import socket
import traceback

import pytest

from monosem.errors import UserError
from monosem.judge.endpoint import Endpoint, cached, is_loopback
from monosem.settings import KEY_VARIABLE, JudgeSettings, load_settings

KEY = "made-up-0123456789abcdefghij"


def ask(server):
    return Endpoint(server.settings, restricted=True).ask("question")


def told(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("status", [429, 500, 503, 529])
def test_a_busy_server_is_asked_again(serve, status):
    server = serve((status, {}, {"Retry-After": "0.5"}), (status, {}, {}), "at last")
    assert ask(server).text == "at last"
    assert [request.path for request in server.seen] == ["/v1/chat/completions"] * 3


def test_retry_after_is_obeyed_up_to_a_limit(serve, monkeypatch):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", pauses.append)
    ask(serve((429, {}, {"Retry-After": "7"}), (429, {}, {"Retry-After": "9999"})))
    assert pauses == [7, 120]


@pytest.mark.parametrize(
    ("status", "requests", "fix"),
    [
        (503, 3, "judge.retries"),
        (401, 1, KEY_VARIABLE),
        (404, 1, "judge.model"),
        (400, 1, "judge.context"),
        (200, 1, "ends in /v1"),
    ],
)
def test_a_failure_names_its_fix_and_never_the_key(
    serve, monkeypatch, caplog, status, requests, fix
):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    caplog.set_level(logging.DEBUG)
    server = serve(*[(status, {"error": f"bad key {KEY}"}, {})] * 5)
    with pytest.raises(UserError, match=fix) as caught:
        ask(server)
    assert len(server.seen) == requests
    assert KEY not in told(caught) + caplog.text


def test_an_unreachable_server_is_a_users_error():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UserError, match="Start the server"):
            Endpoint(JudgeSettings(url=url, model="m", backoff=0), True).ask("question")


def test_a_reasoning_models_options_are_found(serve):
    server = serve((400, "use max_completion_tokens", {}), (400, "no temperature", {}), "fine")
    assert ask(server).text == "fine"
    assert server.seen[-1].body.keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("status", "body", "fix"),
    [
        (400, "max_tokens or model output limit was reached", "Raise judge.answer_tokens"),
        (400, "max_tokens is too large: 9000", "Lower judge.answer_tokens"),
        (400, "'max_tokens' is too large. The maximum context length is 99", "Lower judge.context"),
        (400, {"error": {"code": "content_filter"}}, "content filter"),
        (402, {}, "no credit"),
        (200, {"choices": []}, "no reply in it"),
        (200, {"choices": None}, "no reply in it"),
    ],
)
def test_a_failure_is_told_by_its_cause(serve, status, body, fix):
    with pytest.raises(UserError, match=fix) as caught:
        ask(serve((status, body, {})))
    assert "ends in /v1" not in str(caught.value)


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: Group 1"}]}
HALVES = [{"type": "text", "text": "Answer: "}, THOUGHT, {"type": "text", "text": "Group 2"}]


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"content": HALVES}, "Answer: Group 2"),
        ({"content": [THOUGHT]}, ""),
        ({"content": None, "refusal": "I cannot."}, "I cannot."),
        ({"content": [{"type": "refusal", "refusal": "I cannot."}]}, "I cannot."),
        (None, ""),
    ],
)
def test_a_reply_is_its_text_or_its_refusal_and_never_its_reasoning(serve, message, text):
    assert ask(serve((200, {"choices": [{"message": message}]}, {}))).text == text


def test_an_empty_reply_that_was_cut_is_marked(serve):
    choice = {"message": {"content": None}, "finish_reason": "length"}
    assert ask(serve((200, {"choices": [choice]}, {}))) == ("", True)


@pytest.mark.parametrize(
    "host",
    ["judge.invalid", "192.0.2.1", "127.0.0.1.invalid", "localhost.invalid", "[2001:db8::1]"],
)
def test_restricted_data_is_refused_before_any_connection(no_network, host):
    settings = JudgeSettings(url=f"http://{host}/v1", model="m")
    with pytest.raises(UserError, match="restricted"):
        Endpoint(settings, restricted=True)
    assert Endpoint(settings, restricted=False).settings is settings


@pytest.mark.parametrize(("address", "local"), [("127.0.0.1", True), ("192.0.2.1", False)])
def test_localhost_counts_only_if_it_resolves_to_loopback(monkeypatch, address, local):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    assert is_loopback("http://LocalHost:1/v1") is local
    assert is_loopback("http://[::1]:1/v1")


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve()
    with pytest.raises(UserError, match="Redirects are not followed"):
        ask(serve((307, {}, {"Location": elsewhere.root})))
    assert not elsewhere.seen


def test_a_loopback_judge_is_not_reached_through_a_proxy(serve, monkeypatch):
    proxy, server = serve(), serve()
    for variable in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(variable, proxy.root)
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    ask(server)
    assert (len(server.seen), len(proxy.seen)) == (1, 0)


def test_other_programs_credentials_are_not_sent(serve, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password foreign")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "foreign")
    # Treated as remote, so that the environment is read.
    monkeypatch.setattr("monosem.judge.endpoint.is_loopback", lambda _: False)
    monkeypatch.setenv("no_proxy", "*")
    server = serve()
    Endpoint(server.settings, restricted=False).ask("question")
    assert "Authorization" not in server.seen[0].headers
    assert "foreign" not in str(server.seen[0].headers)


def test_an_echoed_key_reaches_neither_the_reply_nor_the_cache(serve, monkeypatch, tmp_path):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    server = serve(f"you sent {KEY}, that is {KEY[:20]}")
    reply = cached(Endpoint(server.settings, True), tmp_path)("question")
    assert server.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert reply.text == f"you sent {'•' * len(KEY)}, that is {'•' * 20}"
    assert [KEY[:12] in path.read_text() for path in tmp_path.iterdir()] == [False]


def test_a_key_that_no_header_can_hold_is_not_quoted(serve, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    with pytest.raises(UserError, match=KEY_VARIABLE) as caught:
        ask(serve())
    assert KEY not in told(caught)


@pytest.mark.parametrize(
    "url",
    [
        f"http://me:{KEY}@127.0.0.1/v1",
        f"http://127.0.0.1/v1?key={KEY}",
        f"http://127.0.0.1/v1#{KEY}",
        f"http://127.0.0.1:{KEY}",
        f"http://127.0.0.1\\@{KEY}.invalid",
        KEY,
    ],
)
def test_a_url_that_may_hold_a_secret_is_refused_unquoted(url):
    with pytest.raises(UserError, match="judge.url") as caught:
        load_settings("smoke", [f"judge.url={url}", "judge.model=m"])
    assert KEY not in told(caught)


def test_settings_are_read_from_text_and_a_url_needs_a_model():
    changes = ["judge.url=http://[::1]:80/v1/chat/completions/", "judge.rounds=3", "judge.model=7"]
    judge = load_settings("smoke", changes).judge
    assert (judge.url, judge.rounds, judge.model) == ("http://[::1]:80/v1", 3, "7")
    with pytest.raises(UserError, match="needs judge.model"):
        load_settings("smoke", changes[:2])


def test_replies_survive_a_failure_and_are_kept_apart_by_server_and_model(serve, tmp_path):
    def asker(server, **changes):
        endpoint = Endpoint(server.settings.model_copy(update=changes), True)
        return cached(endpoint, tmp_path)

    server = serve("one", (401, {}, {}), "two", "other model", "longer")
    asker(server)("first")
    with pytest.raises(UserError):
        asker(server)("second")
    assert [asker(server)(prompt).text for prompt in ("first", "second")] == ["one", "two"]
    assert asker(server, model="n")("first").text == "other model"
    assert asker(server, answer_tokens=999)("first").text == "longer"
    assert asker(serve("other server"))("first").text == "other server"


def test_a_damaged_cache_file_is_replaced(serve, tmp_path):
    ask = cached(Endpoint(serve("one", "two").settings, True), tmp_path)
    ask("question")
    next(tmp_path.iterdir()).write_text("{")
    assert [ask("question").text, ask("question").text] == ["two", "two"]
