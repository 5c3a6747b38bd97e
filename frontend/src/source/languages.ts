import { StreamLanguage, type StreamParser } from "@codemirror/language";
import { c, java, kotlin } from "@codemirror/legacy-modes/mode/clike";
import { cmake } from "@codemirror/legacy-modes/mode/cmake";
import { gas } from "@codemirror/legacy-modes/mode/gas";
import { json } from "@codemirror/legacy-modes/mode/javascript";
import { shell } from "@codemirror/legacy-modes/mode/shell";
import { simpleMode } from "@codemirror/legacy-modes/mode/simple-mode";
import { xml } from "@codemirror/legacy-modes/mode/xml";
import type { Extension } from "@codemirror/state";

const words = (list: string) => new RegExp(`(?:${list.replaceAll(" ", "|")})\\b`);

const nnl = simpleMode({
  start: [
    { regex: /#.*/, token: "comment" },
    { regex: /"(?:[^"\\]|\\.)*"?/, token: "string" },
    {
      regex: words(
        "nnl weights seed input output state dim block operator parallel return for in if else as labels and or not",
      ),
      token: "keyword",
    },
    { regex: words("true false none inf nan"), token: "atom" },
    { regex: words(String.raw`bool u?int\d+ b?float\d+`), token: "type" },
    { regex: /@\w+/, token: "meta" },
    { regex: /(\|>)(\s*)([A-Za-z_]\w*)/, token: ["operator", "", "def"] },
    { regex: /[A-Za-z_]\w*(?=\()/, token: "def" },
    { regex: /[A-Za-z_]\w*/, token: "variable" },
    { regex: /\d+(?:\.\d+)?(?:e[-+]?\d+)?/, token: "number" },
  ],
  languageData: { commentTokens: { line: "#" } },
});

const MODES: [RegExp, StreamParser<unknown>][] = [
  [/\.(c|h|cl|cpp)$/, c],
  [/\.nnl$/, nnl],
  [/\.json$/, json],
  [/\.kt$/, kotlin],
  [/\.java$/, java],
  [/CMakeLists\.txt$/, cmake],
  [/Makefile$/, shell],
  [/\.(tceasm|s)$/i, gas],
  [/\.(adf|xml)$/, xml],
];

export function languageOf(filename: string): Extension {
  const mode = MODES.find(([pattern]) => pattern.test(filename))?.[1];
  return mode ? StreamLanguage.define(mode) : [];
}
