"""What is kept between builds and between processes."""

import os

import jinja2

from edgesmith.codegen import templates
from edgesmith.runtime import toolchain


def test_the_oldest_results_go_though_few_builds_look_at_them_all(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(toolchain, "CACHE_BYTES", 6400)
    looks, prune, results = [], toolchain._prune, []
    monkeypatch.setattr(toolchain, "_prune", lambda folder: looks.append(prune(folder)))
    for number in range(200):
        results.append(toolchain.cached(number, {"output.o": bytes(50)}, ".o", lambda _: None))
        os.utime(results[-1], (number, number))
    kept = [result for result in results if result.exists()]
    assert 128 <= len(kept) <= 131 and kept == results[-len(kept) :]
    assert len(looks) < 70


def test_a_template_is_compiled_once_and_again_when_it_changes(tmp_path, monkeypatch):
    compiled, compile_text = [], jinja2.Environment.compile

    def counted(environment, source, *more):
        compiled.append(source)
        return compile_text(environment, source, *more)

    def in_a_new_process(text, cache):
        (tmp_path / "a.j2").write_text(text)
        monkeypatch.setattr(templates, "_bytecode", lambda: templates._Bytecode(str(cache)))
        return templates._environment.__wrapped__(tmp_path).get_template("a.j2").render(x=1)

    monkeypatch.setattr(jinja2.Environment, "compile", counted)
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    texts = ["a{{ x }}", "a{{ x }}", "b{{ x }}"]
    assert [in_a_new_process(text, tmp_path) for text in texts] == ["a1", "a1", "b1"]
    assert compiled == texts[1:]
    assert in_a_new_process("c{{ x }}", tmp_path / "a.j2" / "no folder") == "c1"
