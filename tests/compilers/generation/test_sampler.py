"""es_sampler.c, against sorting in NumPy and against the logits processors of transformers."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import scipy.stats

import edgesmith
from tests.support.native import shell
from tests.support.transformers_oracle import ask_transformers

PACKAGE = Path(edgesmith.__file__).parent
SETTINGS = [
    {"temperature": 1},
    {"temperature": 0.6, "top_k": 7},
    {"temperature": 1.5, "top_p": 0.8},
    {"temperature": 2, "top_k": 40, "top_p": 0.5, "repetition_penalty": 1.7},
]


class Sampling(ctypes.Structure):
    _fields_ = (
        ("repetition_penalty", ctypes.c_float),
        ("temperature", ctypes.c_float),
        ("top_k", ctypes.c_int32),
        ("top_p", ctypes.c_float),
    )


@pytest.fixture(scope="module")
def draw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampler")
    flags = [
        "-std=c11",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{PACKAGE}/codegen/include",
        "-shared",
        "-fPIC",
    ]
    shell("gcc", *flags, PACKAGE / "runtime/decoder/es_sampler.c", "-o", "sampler.so", folder=folder)
    sample = ctypes.CDLL(str(folder / "sampler.so")).es_sample

    def draw(logits, times=1, seen=(), seed=0, **settings):
        logits, random = np.asarray(logits, np.float32), ctypes.c_uint64(seed)
        bits = np.packbits(np.isin(np.arange(len(logits) + 32), seen), bitorder="little")
        row, sampling = logits.copy(), Sampling(**settings)
        arguments = row.ctypes, len(row), ctypes.byref(sampling), bits.ctypes, ctypes.byref(random)
        return [np.copyto(row, logits) or sample(*arguments) for _ in range(times)]

    return draw


def probabilities(logits, seen, temperature, top_k=0, top_p=1, repetition_penalty=1):
    scores = logits.astype(np.float64)
    scores[seen] = np.where(scores > 0, scores / repetition_penalty, scores * repetition_penalty)[seen]
    if top_k:
        scores[scores < np.sort(scores)[-top_k]] = -np.inf
    shares = scipy.special.softmax(scores / temperature)
    order = np.argsort(-shares)
    shares[order[1:][np.cumsum(shares[order])[:-1] >= top_p]] = 0
    return shares / shares.sum()


def assert_follows(tokens, expected):
    counts, expected = np.bincount(tokens, minlength=len(expected)), np.array(expected) * len(tokens)
    assert counts[expected == 0].sum() == 0 and counts[expected > 10].all()
    common = expected > 5
    bins = [[*x[common], x[~common].sum() + 1] for x in (counts, expected * len(tokens) / expected.sum())]
    assert scipy.stats.chisquare(*bins).pvalue > 1e-4


def example(count, seed=0):
    logits = (np.random.default_rng(seed).standard_normal(count) * 3 - 5).astype(np.float32)
    return logits, np.argsort(-logits)[:60:3].tolist()


@pytest.mark.parametrize("settings", SETTINGS)
def test_draws_follow_the_distribution(draw, settings):
    logits, seen = example(333)
    assert_follows(draw(logits, 8000, seen, **settings), probabilities(logits, seen, **settings))


@pytest.mark.long
def test_draws_follow_the_distribution_of_transformers(draw):
    logits, seen = example(333)
    script = """
import torch, transformers as t
answer = []
for each in settings:
    scores = torch.tensor([logits])
    for step in (
        t.RepetitionPenaltyLogitsProcessor(each.get("repetition_penalty", 1.0)),
        t.TemperatureLogitsWarper(float(each["temperature"])),
        t.TopKLogitsWarper(each.get("top_k", len(logits))),
        t.TopPLogitsWarper(each.get("top_p", 1.0)),
    ):
        scores = step(torch.tensor([seen]), scores)
    answer.append(scores.double().softmax(-1)[0].tolist())
"""
    expected = ask_transformers(script, logits=logits.tolist(), seen=seen, settings=SETTINGS)
    for settings, shares in zip(SETTINGS, expected, strict=True):
        assert_follows(draw(logits, 100_000, seen, **settings), shares)


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 1000, 151_936])
def test_thresholds_are_exact_at_any_size(draw, count):
    logits, _ = example(count, seed=count)
    order = np.argsort(-logits).tolist()
    assert (
        draw(logits) == draw(logits, temperature=9, top_k=1) == draw(logits, temperature=1e-30) == order[:1]
    )
    assert draw(logits, temperature=1, top_p=1e-9) == order[:1]
    assert set(draw(logits, 60, temperature=1e30, top_k=3)) == set(order[:3])
    assert 0 <= draw(logits, temperature=1, top_k=2**31 - 1, top_p=0.99999994)[0] < count


def test_ties_infinities_and_nan(draw):
    inf, nan = np.inf, np.nan
    assert draw([1, 3, 3, nan]) == [1]
    assert set(draw([0.0, -1, -0.0, -2], 50, temperature=1, top_k=1)) == {0, 2}
    assert set(draw([nan, -inf, 3e38, -3e38, -nan] * 30, 400, temperature=3e38)) <= {
        at for at in range(150) if at % 5 in (2, 3)
    }
    assert draw([0, inf, inf], temperature=1) == [1]
    assert draw([nan, -inf] * 70) == draw([nan, -inf], temperature=1, top_p=0.5) == [-1]


def test_a_seed_decides_the_draws(draw):
    first, again, other = (draw(np.zeros(500), 20, seed=seed, temperature=1) for seed in (1, 1, 2))
    assert first == again != other
