"""Token tables against the tokenizers library, and chat templates against transformers."""

import json

import pytest

import edgesmith
from benchmarks.smollm2 import smollm2
from edgesmith.datasets.tokens import load_tokenizer
from edgesmith.generation import Message
from edgesmith.generation.chat import apply_template
from edgesmith.generation.model_files import ModelFiles
from edgesmith.generation.prompts import TextStream
from edgesmith.generation.token_bytes import token_bytes
from tests.support import toy_decoder
from tests.support.transformers_oracle import ask_transformers

SENTENCE_PIECE = [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
]
DECODERS = {
    "llama": ({"type": "Sequence", "decoders": SENTENCE_PIECE}, ["▁a", "▁caf", "<0xC3>", "<0xA9>", "▁b"]),
    "t5": ({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}, ["▁a", "▁caf", "é", "▁b"]),
    "bert": ({"type": "WordPiece", "prefix": "##", "cleanup": False}, ["a", "caf", "##é", "b"]),
    "gpt": ({"type": "BPEDecoder", "suffix": "</w>"}, ["a</w>", "caf", "é</w>", "b"]),
}


def files_of(**values):
    return ModelFiles({f"{name}.json": json.dumps(value).encode() for name, value in values.items()})


@pytest.mark.parametrize("name", DECODERS)
def test_token_bytes_and_the_stream_give_the_tokenizers_text(name):
    decoder, vocab = DECODERS[name]
    described, tokens = toy_decoder.tokenizer(vocab, decoder), list(range(len(vocab) + 3))
    _, tokenizer = load_tokenizer(json.dumps(described).encode())
    table = token_bytes(files_of(tokenizer=described), len(tokens) + 1)
    assert b"".join(table).decode().strip() == tokenizer.decode(tokens) == "a café b"

    stream = TextStream(tokenizer, tokens[:1])
    pieces = "".join(map(stream.step, tokens[1:]))
    stream.finish()
    assert "a" + pieces == "a" + stream.text == "a café b"


def test_files_in_their_other_forms():
    described = toy_decoder.tokenizer()
    assert token_bytes(files_of(tokenizer=described), 256) == [bytes([x]) for x in range(256)]
    assert token_bytes(files_of(tokenizer=described | {"decoder": {"type": "CTC"}}), 256) is None
    named = [{"name": "tool_use", "template": "T"}, {"name": "default", "template": "D"}]
    assert files_of(tokenizer_config={"chat_template": named}).chat_template == "D"
    assert files_of(config={"eos_token_id": 2}, generation_config={}).stop_tokens(9) == [2]
    by_name = files_of(tokenizer=described, special_tokens_map={"eos_token": {"content": "</s>"}})
    assert by_name.stop_tokens(300) == [toy_decoder.END]


@pytest.mark.long
def test_templates_render_as_in_transformers():
    template = """{%- set found = namespace(system='none') %}
    {% for message in messages %}
        {% if message.role == 'system' %}{% set found.system = message.content | trim %}{% continue %}{% endif %}
        {% generation %}{{ bos_token }}{{ message | tojson(indent=1) }}{% endgeneration %}
    {% endfor %}
    {{ found.system }} {{ tools is none }} {{ tools is defined }} {{ strftime_now('%Y') }} {{ enable_thinking }}
    {{- messages[-1]['content'].split('<')[0] if add_generation_prompt }}
    """
    turns = [{"role": "system", "content": " S "}, {"role": "user", "content": "é<&>{{ 1 }}"}]
    script = """
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(folder)
answer = tokenizer.apply_chat_template(turns, chat_template=template, tokenize=False, add_generation_prompt=True)
"""
    expected = ask_transformers(script, folder=str(smollm2().parent), turns=turns, template=template)
    assert (
        apply_template(template, list(map(Message.parse, turns)), {"bos_token": "<|im_start|>"}) == expected
    )


@pytest.mark.long
def test_smollm2_answers_as_transformers_and_onnx_runtime_do():
    model, prompt = smollm2(), "Name the capital of France, «s'il vous plaît» 😀"
    bundle = edgesmith.compile(model, **toy_decoder.ranged(32, 127))
    report = bundle.generate(prompt, max_tokens=24)
    script = """
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(folder)
turns = [{"role": "user", "content": prompt}]
ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True)["input_ids"]
answer = ids, tokenizer.decode(tokens, skip_special_tokens=True)
"""
    expected = ask_transformers(script, folder=str(model.parent), prompt=prompt, tokens=report.tokens)
    assert [report.prompt_tokens, report.text] == expected
    assert report.tokens == toy_decoder.greedy_tokens(model, report.prompt_tokens, len(report.tokens))
    table = token_bytes(ModelFiles(bundle.build.files), bundle.report.decoder.vocabulary)
    assert b"".join(table[token] for token in report.tokens).decode() == report.text
