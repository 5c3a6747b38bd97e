import pytest

from tests.support import toy_decoder
from tests.support.marks import with_long
from tests.support.native import shell
from tests.support.shell_devices import linux_board
from tests.support.toy_decoder import ANSWER, STATE_FLAGS, greedy_tokens

RANGES = ("--dim", "sequence_length=1..8", "--dim", "past_sequence_length=0..39", *STATE_FLAGS)
CASES = [f"{name} by {way}" for name in ("llama", "llama_int4") for way in ("command", "make")]


@pytest.mark.parametrize("case", with_long(CASES, CASES[1:]))
def test_the_sequence_cases_give_onnx_runtimes_tokens(cli, cases, tmp_path, case):
    name, way = case.split(" by ")
    model, prompt = cases / f"sequence/{name}.onnx", [5, 77, 300, *range(1000, 1500, 50)]
    cli("compile", model, *RANGES, "--threads", 2, "-o", tmp_path)
    expected, listed = greedy_tokens(model, prompt, 20), ",".join(map(str, prompt))
    printed = ",".join(map(str, expected)) + "\n"
    if way == "make":
        shell("make", "-s", folder=tmp_path)
        assert shell("./generate", listed, "20", folder=tmp_path) == printed
        return
    result = cli("generate", tmp_path, "--tokens", listed, "--max-tokens", 20, "--json")
    assert (result["tokens"], result["text"], result["basis"]) == (expected, None, "measured")
    assert result["prefill_tokens_per_second"] > 0 < result["decode_tokens_per_second"]
    assert cli("generate", tmp_path, "--tokens", listed, "--max-tokens", 20).startswith(printed)


def test_text_from_a_zip_and_the_ways_to_fail(cli, tmp_path):
    bundle = tmp_path / "bundle"
    assert "edgesmith generate" in cli("compile", toy_decoder.save_zip(tmp_path), *RANGES, "-o", bundle)
    printed = cli("generate", bundle, "--prompt", "Hello", "--system", "S")
    assert printed.startswith(f"{ANSWER}\n") and "Measured, on" in printed

    endless = ("generate", bundle, "--tokens", "[5, 77]", "--stop-tokens", "")
    whole = cli(*endless, "--json")
    assert whole["stop_reason"] == "cache_full" and "Note: The cache is full" in cli(*endless)
    short = cli(*endless, "--max-tokens", 100, "--json", status=2)
    assert short["error"].startswith("Only 39 of the 100 tokens came") and short["tokens"] == whole["tokens"]

    assert '--tokens cannot take "x"' in cli("generate", bundle, "--tokens", "5,x", status=2)
    assert "exactly one of" in cli("generate", bundle, status=2)


@pytest.mark.long
def test_a_board_generates_the_same_until_its_cache_is_full(cli, tmp_path):
    model, bundle = toy_decoder.save_model(tmp_path), tmp_path / "bundle"
    cli("compile", model, *RANGES, "--threads", 2, "-o", bundle)
    with linux_board(tmp_path / "board") as board, board.left_clean():
        result = cli("generate", bundle, "--tokens", "5,77", "--on", board.address, "--json")
    assert (result["tokens"], result["stop_reason"]) == (greedy_tokens(model, [5, 77], 39), "cache_full")
    assert result["basis"] == "measured" and board.address in result["device"]
