"""A decoder that compiles in a moment, with a tokenizer of bytes; and ONNX Runtime's greedy tokens for any decoder.

After a line break the toy spells `ANSWER` and stops. Its other tokens depend on the whole cache, the mask and the
position, in whole numbers, so that every runtime gives the same logits.
"""

import itertools
import json
import zipfile

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from tests.support.onnx_net import Net

START, END, VOCABULARY = 256, 257, 260
ANSWER = "Hé <b>😀!"
TEMPLATE = (
    "{% for message in messages %}{{ bos_token + message.role + ':' + message.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token + '\\n' }}{% endif %}"
)
STATE = {"past_key_values.*": "present.*"}
STATE_FLAGS = ("--state", "past_key_values.*=present.*")


def ranged(chunk, most_past):
    """The options that make a decoder of one of Optimum's exports."""
    return {
        "dims": {"sequence_length": f"1..{chunk}", "past_sequence_length": f"0..{most_past}"},
        "state": STATE,
    }


def save_model(folder, extra_input=None):
    folder.mkdir(parents=True, exist_ok=True)
    net, new, past = Net(folder), "sequence_length", "past_sequence_length"

    def table(rows, columns):
        return net.random.integers(-20, 20, (rows, columns)).astype(np.float32)

    ports = {"input_ids": new, "attention_mask": f"{past} + {new}", "position_ids": new}
    for name, length in (ports | ({extra_input: new} if extra_input else {})).items():
        net.inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch_size", length]))
    cache = "past_key_values.0.key"
    net.inputs.append(helper.make_tensor_value_info(cache, TensorProto.FLOAT, ["batch_size", past, 8]))
    following = table(VOCABULARY, VOCABULARY)
    for token, then in itertools.pairwise([*f"\n{ANSWER}".encode(), END]):
        following[token, then] = 2**22

    keys = net.op("Mul", net.op("Gather", table(VOCABULARY, 8), "input_ids"), positions(net))
    present = net.op("Concat", cache, keys, axis=1, outputs=["present.0.key"])
    mask = net.op("Unsqueeze", net.op("Cast", "attention_mask", to=TensorProto.FLOAT), [2])
    total = net.op("ReduceSum", net.op("Mul", present, mask), [1])
    state = net.op("Add", total, net.op("Mul", keys, 4.0))
    logits = net.op("MatMul", state, table(8, VOCABULARY))
    net.out("Add", logits, net.op("Gather", following, extra_input or "input_ids"), outputs=["logits"])
    net.outputs.append(present)
    onnx.save(net.model(), net.path)
    return net.path


def positions(net):
    return net.op("Gather", net.random.choice([-1, 1], (4096, 8)).astype(np.float32), "position_ids")


def byte_characters():
    """GPT-2's character for each byte."""
    others = itertools.count(256)
    return [chr(x if 32 < x < 127 or (x > 160 and x != 173) else next(others)) for x in range(256)]


def tokenizer(vocab=None, decoder=None):
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    vocab = vocab or byte_characters()
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": len(vocab) + at, "content": x, **plain} for at, x in enumerate(["<s>", "</s>"])
        ],
        "normalizer": None,
        "pre_tokenizer": None if decoder else byte_level,
        "post_processor": None,
        "decoder": decoder or byte_level,
        "model": {"type": "BPE", "vocab": {text: at for at, text in enumerate(vocab)}, "merges": []},
    }


def save_with_text(folder):
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": TEMPLATE}
    files = {
        "tokenizer": tokenizer(),
        "tokenizer_config": config,
        "generation_config": {"eos_token_id": [END]},
    }
    model = save_model(folder)
    for name, values in files.items():
        (folder / f"{name}.json").write_text(json.dumps(values))
    return model


def save_zip(folder):
    model = save_with_text(folder / "toy")
    with zipfile.ZipFile(folder / "toy.zip", "w") as archive:
        for path in model.parent.iterdir():
            archive.write(path, f"toy/{path.name}")
    return folder / "toy.zip"


def greedy_tokens(model, prompt, count, change=lambda logits, tokens: logits):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    inputs = {port.name: port.shape for port in session.get_inputs()}
    caches = {
        name: np.zeros([1, *(size if isinstance(size, int) else 0 for size in shape[1:])], np.float32)
        for name, shape in inputs.items()
        if name.startswith("past")
    }
    tokens, past = list(prompt), 0
    for _ in range(count):
        given = {
            "input_ids": tokens[past:],
            "attention_mask": [1] * len(tokens),
            "position_ids": range(past, len(tokens)),
        }
        feed = {name: np.array([values], np.int64) for name, values in given.items() if name in inputs}
        wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
        logits, *present = session.run(wanted, feed | caches)
        caches, past = dict(zip(caches, present, strict=True)), len(tokens)
        tokens.append(int(change(logits[0, -1], tokens).argmax()))
    return tokens[len(prompt) :]
