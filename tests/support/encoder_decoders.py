"""Tiny seeded encoder-decoder models, in the files that Optimum writes, and ONNX Runtime's way through such files."""

import json
import zlib

import numpy as np
import onnx
import onnxruntime
import scipy.signal
import soundfile
from onnx import TensorProto, helper, numpy_helper

from edgesmith.formats.compose.filter_banks import mel_filters
from tests.support.onnx_net import Net

RATE, BANDS, WIDTH, HEADS, LAYERS, POSITIONS = 16_000, 20, 32, 2, 2, 12
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|fr|>", "<|translate|>"]
SPECIAL += ["<|transcribe|>", "<|notimestamps|>"]
WORDS = [f"w{at}" for at in range(40)] + SPECIAL
END, START, ENGLISH, GERMAN, FRENCH, TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS = range(40, 48)
_CACHES = [
    f"{at}.{half}.{part}"
    for at in range(LAYERS)
    for half in ("decoder", "encoder")
    for part in ("key", "value")
]


class _Net(Net):
    """A weight's values follow from its name, so the files of one model share them."""

    def parameter(self, name, *shape, scale=1.0):
        if name not in [each.name for each in self.weights]:
            values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape) * scale
            self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def port(self, name, code, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def dense(self, x, name):
        return self.op("MatMul", x, self.parameter(name, WIDTH, WIDTH, scale=1.5 * WIDTH**-0.5))

    def norm(self, x):
        return self.op("LayerNormalization", x, np.ones(WIDTH, np.float32))

    def heads(self, x, name):
        split = self.op("Reshape", self.dense(x, name), [0, 0, HEADS, WIDTH // HEADS])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def attend(self, x, key, value, name, mask=None, is_causal=False, bias=None):
        scores = self.op(
            "MatMul", self.heads(x, f"{name}.query"), self.op("Transpose", key, perm=[0, 1, 3, 2])
        )
        scores = self.op("Mul", scores, 0.25)
        scores = self.op("Add", scores, bias) if bias else scores
        if is_causal:
            filled = self.op("Expand", -1e9, self.op("Shape", scores, start=2))
            scores = self.op("Add", scores, self.op("Trilu", filled, 1))
        if mask:
            hidden = self.op(
                "Sub", 1.0, self.op("Cast", self.op("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)
            )
            scores = self.op("Add", scores, self.op("Mul", hidden, -1e9))
        mixed = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), value), perm=[0, 2, 1, 3])
        return self.norm(
            self.op("Add", x, self.dense(self.op("Reshape", mixed, [0, 0, WIDTH]), f"{name}.out"))
        )

    def give(self, name, x):
        self.out("Identity", x, outputs=[name])


def _encoder(folder, is_text):
    net, mask = _Net(folder), None
    if is_text:
        ids, mask = (
            net.port(name, TensorProto.INT64, "batch_size", "encoder_sequence_length")
            for name in ("input_ids", "attention_mask")
        )
        x = net.op("Gather", net.parameter("embedding", len(WORDS), WIDTH), ids)
    else:
        x = net.port(
            "input_features", TensorProto.FLOAT, "batch_size", "feature_size", "encoder_sequence_length"
        )
        x = net.op("Conv", x, net.parameter("conv", WIDTH, BANDS, 3, scale=0.3), strides=[2], pads=[1, 1])
        x = net.norm(net.op("Transpose", x, perm=[0, 2, 1]))
    net.give("last_hidden_state", net.attend(x, net.heads(x, "key"), net.heads(x, "value"), "encoder", mask))
    return net


def _decoder(folder, is_text, has_past):
    net = _Net(folder)
    ids = net.port("input_ids", TensorProto.INT64, "batch_size", "decoder_sequence_length")
    length = "encoder_sequence_length" + " / 2" * (not is_text)
    mask = is_text and net.port("encoder_attention_mask", TensorProto.INT64, "batch_size", length)
    if has_past:
        for name in _CACHES:
            size = "past_decoder_sequence_length" if "decoder" in name else "encoder_sequence_length_out"
            net.port(f"past_key_values.{name}", TensorProto.FLOAT, "batch_size", HEADS, size, WIDTH // HEADS)
        start = net.op("Shape", "past_key_values.0.decoder.key", start=2, end=3)
    else:
        net.port("encoder_hidden_states", TensorProto.FLOAT, "batch_size", length, WIDTH)
        start = net.weight([0])
    stop = net.op("Add", start, net.op("Shape", ids, start=1, end=2))
    table = net.parameter("embedding", len(WORDS), WIDTH)
    places = net.op("Slice", net.parameter("positions", POSITIONS, WIDTH), start, stop, [0])
    x, given = net.op("Add", net.op("Gather", table, ids), places), {}
    bias = is_text and _position_bias(net, stop)
    for name in _CACHES:
        past = f"past_key_values.{name}"
        if "encoder" in name:
            given[name] = past if has_past else net.heads("encoder_hidden_states", name)
        else:
            given[name] = net.op("Concat", *[past] * has_past, net.heads(x, name), axis=2)
        if name.endswith("value"):
            key = given[name.replace("value", "key")]
            own = {"is_causal": not has_past, "bias": bias} if "decoder" in name else {"mask": mask}
            x = net.attend(x, key, given[name], name, **own)
    net.give("logits", net.op("MatMul", net.dense(x, "head"), net.op("Transpose", table)))
    for name in _CACHES:
        net.give(f"present.{name}", given[name])
    return net


def _position_bias(net, keys):
    """Looked up with the heads last, as T5's is."""
    places = net.op("Unsqueeze", net.op("Range", 0, net.op("Squeeze", keys), 1), [0, 1])
    return net.op(
        "Transpose", net.op("Gather", net.parameter("bias", POSITIONS, HEADS), places), perm=[0, 3, 1, 2]
    )


def _merged(folder, first, later):
    net = _Net(folder)
    net.inputs = list({each.name: each for each in first.inputs + later.inputs}.values())
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in first.outputs]
    then, otherwise = (helper.make_graph(x.nodes, "branch", [], outputs, x.weights) for x in (later, first))
    switch = net.port("use_cache_branch", TensorProto.BOOL, 1)
    net.out("If", switch, outputs=first.outputs, then_branch=then, else_branch=otherwise)
    return net


def _tokenizer(words):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": at, "content": word} | flags for at, word in enumerate(words) if at >= END],
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": None,
        "model": {
            "type": "WordLevel",
            "vocab": {word: at for at, word in enumerate(words)},
            "unk_token": "w0",
        },
    }


def write_model(folder, is_text=False):
    """Speech comes in windows of one second. Returns the merged decoder's path."""
    (folder / "onnx").mkdir(parents=True)
    first, later = (_decoder(folder, is_text, has_past) for has_past in (False, True))
    nets = {"encoder_model": _encoder(folder, is_text), "decoder_model_merged": _merged(folder, first, later)}
    for name, net in (nets | {"decoder_model": first, "decoder_with_past_model": later}).items():
        onnx.save(net.model(), folder / "onnx" / f"{name}.onnx")
    rules = {"decoder_start_token_id": START, "eos_token_id": END}
    settings = {
        "config": {"model_type": "bart", "max_position_embeddings": POSITIONS},
        "generation_config": rules,
    }
    if not is_text:
        settings["config"] = {"model_type": "whisper", "max_target_positions": POSITIONS}
        settings["preprocessor_config"] = {"chunk_length": 1, "feature_size": BANDS, "sampling_rate": RATE}
        rules |= {
            "is_multilingual": True,
            "lang_to_id": {WORDS[token]: token for token in (ENGLISH, GERMAN, FRENCH)},
            "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
            "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
            "no_timestamps_token_id": NO_TIMESTAMPS,
            "suppress_tokens": [*range(0, 40, 3), START, TRANSLATE, TRANSCRIBE],
            "begin_suppress_tokens": [*range(1, 40, 3), END],
        }
    for name, values in (settings | {"tokenizer": _tokenizer(WORDS[:END] if is_text else WORDS)}).items():
        (folder / f"{name}.json").write_text(json.dumps(values))
    return folder / "onnx" / "decoder_model_merged.onnx"


def chirp(seconds, low=100, high=6000):
    times = np.arange(round(seconds * RATE)) / RATE
    return (0.3 * scipy.signal.chirp(times, low, seconds, high)).astype(np.float32)


def features(samples, seconds=1, bands=BANDS):
    """Whisper's of one window, by SciPy's transform."""
    padded = np.pad(samples.astype(np.float64), (0, seconds * RATE - len(samples)))
    spectra = scipy.signal.stft(padded, nperseg=400, noverlap=240, boundary="even", padded=False)[2] * 200
    filters = mel_filters(np.linspace(0, RATE / 2, 201), bands, 0, 8000, "slaney", normalise=True)
    logs = np.log10(np.maximum(filters @ np.abs(spectra[:, :-1]) ** 2, 1e-10))
    return ((np.maximum(logs, logs.max() - 8) + 4) / 4).astype(np.float32)[None]


class Peer:
    """ONNX Runtime on an encoder and its merged decoder. With IO binding, no cache is copied out or in."""

    def __init__(self, decoder, threads=1):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        encoder = decoder.with_name(decoder.name.replace("decoder_model_merged", "encoder_model"))
        self.decoder = onnxruntime.InferenceSession(str(decoder), options)
        # Each session has its own threads, and the encoder's must not spin on the decoder's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.encoder = onnxruntime.InferenceSession(str(encoder), options)
        self.pasts = {
            x.name: x.shape for x in self.decoder.get_inputs() if x.name.startswith("past_key_values")
        }

    def encode(self, **inputs):
        self.given = {"encoder_hidden_states": self.encoder.run(["last_hidden_state"], inputs)[0]}
        if "attention_mask" in inputs:
            self.given["encoder_attention_mask"] = inputs["attention_mask"]
        self.restart()

    def restart(self):
        self.binding, self.is_first = self.decoder.io_binding(), True
        for name, array in self.given.items():
            self.binding.bind_cpu_input(name, array)
        for name, shape in self.pasts.items():
            self.binding.bind_cpu_input(name, np.zeros((1, shape[1], 0, shape[3]), np.float32))

    def logits(self, tokens):
        """Of the last. Only a first step takes several."""
        binding, kept = self.binding, [name for name in self.pasts if self.is_first or ".decoder." in name]
        binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        binding.bind_cpu_input("use_cache_branch", np.array([not self.is_first]))
        binding.clear_binding_outputs()
        for name in ["logits", *(name.replace("past_key_values", "present") for name in kept)]:
            binding.bind_output(name)
        self.decoder.run_with_iobinding(binding)
        logits, *self.caches = binding.get_outputs()
        for name, cache in zip(kept, self.caches, strict=True):
            binding.bind_ortvalue_input(name, cache)
        self.is_first = False
        return logits.numpy()[0, -1].copy()

    def greedy(self, prefix, rules, most):
        """The new tokens, with the end of text if it comes. `rules` are those of generation_config.json."""
        tokens, suppressed = [], np.array(rules.get("suppress_tokens") or [], int)
        while len(tokens) < most and tokens[-1:] != [rules["eos_token_id"]]:
            logits = self.logits(tokens[-1:] or prefix)
            logits[suppressed] = -np.inf
            if not tokens:
                logits[rules.get("begin_suppress_tokens") or []] = -np.inf
            tokens.append(int(logits.argmax()))
        return tokens

    def language(self, rules):
        languages = list(rules["lang_to_id"].values())
        return languages[self.logits([rules["decoder_start_token_id"]])[languages].argmax()]


def rules_of(decoder):
    return json.loads((decoder.parents[1] / "generation_config.json").read_text())


def transcript(decoder, recording, language=None, task=TRANSCRIBE):
    """The prefix, and each window's tokens."""
    peer, rules, windows = Peer(decoder), rules_of(decoder), []
    for samples in soundfile.blocks(recording, RATE):
        peer.encode(input_features=features(samples))
        language = language or peer.language(rules)
        peer.restart()
        prefix = [START, language, task, NO_TIMESTAMPS]
        windows.append(peer.greedy(prefix, rules, POSITIONS - len(prefix) + 1))
    return prefix, windows
