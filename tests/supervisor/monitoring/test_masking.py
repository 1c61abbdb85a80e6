from hypothesis import given
from hypothesis import strategies as st

from rota._supervisor.monitoring.masking import Masker


def masked(secrets, *chunks):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, chunks)) + masker.flush()


@given(st.lists(st.text("ab", min_size=1, max_size=5), max_size=3), st.lists(st.text("abc", max_size=6)))
def test_a_secret_is_masked_alike_however_the_writes_divide_it(secrets, writes):
    log = masked(secrets, *map(str.encode, writes))
    assert log == masked(secrets, "".join(writes).encode())
    assert not any(secret.encode() in log for secret in secrets)


def test_only_what_could_begin_a_secret_is_held_back():
    masker = Masker(["hf_12345"])
    assert [masker.feed(each) for each in (b"loss 1\n", b"token hf_1", b"2345 hf_", b"no\n")] == [
        *(b"loss 1\n", b"token ", b"[hidden] ", b"hf_no\n")
    ]


def test_a_secret_that_is_cut_short_by_the_end_of_the_job_is_masked():
    assert masked(["hf_123456789"], b"token hf_12345678") == b"token [hidden]"
    assert masked(["hf_123456789"], b"enough") == b"enough"


def test_each_line_of_a_long_secret_is_masked_behind_a_launchers_prefix():
    log = masked(['{\n  "key": "abcdefgh"\n}'], b'[0]: {\r\n[0]:   "key": "abcdefgh"\r\n[0]: }\r\n')
    assert log == b"[0]: {\r\n[0]:   [hidden]\r\n[0]: }\r\n"
