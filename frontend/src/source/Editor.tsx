import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintGutter, setDiagnostics } from "@codemirror/lint";
import { search, searchKeymap } from "@codemirror/search";
import { Compartment, EditorState, type Text } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, type ViewUpdate } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffect, useEffectEvent, useRef } from "react";
import type { CodeProps, Fault, Lines } from "./Code";
import { languageOf } from "./languages";

const marks = new Compartment();
const TINT = Decoration.line({ class: "marked" });

const lineAt = (text: Text, number: number) => text.line(Math.max(1, Math.min(text.lines, number)));

function tint(text: Text, ranges: Lines[]) {
  const numbers = ranges.flatMap(({ first_line, last_line }) =>
    Array.from({ length: last_line - first_line + 1 }, (_, offset) => first_line + offset),
  );
  const starts = new Set(numbers.map((number) => lineAt(text, number).from));
  return EditorView.decorations.of(
    Decoration.set(
      [...starts].map((start) => TINT.range(start)),
      true,
    ),
  );
}

function toDiagnostic(state: EditorState, { line, column, message }: Fault): Diagnostic {
  const { from: start, to: end } = lineAt(state.doc, line ?? 1);
  const from = Math.min(end, start + (column ?? 1) - 1);
  return { from, to: state.wordAt(from)?.to ?? Math.min(end, from + 1), severity: "error", message };
}

export default function Editor({
  label,
  filename,
  text,
  onChange,
  marked,
  shown,
  faults,
  onLine,
}: CodeProps) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const editable = onChange !== undefined;

  const report = useEffectEvent(({ state, docChanged, transactions }: ViewUpdate) => {
    if (docChanged && state.doc.toString() !== text) onChange?.(state.doc.toString());
    if (transactions.some((each) => each.isUserEvent("select")))
      onLine?.(state.doc.lineAt(state.selection.main.head).number);
  });

  useEffect(() => {
    const extensions = [
      lineNumbers(),
      search({ top: true }),
      // Tab is left to the browser, so that the keyboard can leave the editor.
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      syntaxHighlighting(classHighlighter),
      languageOf(filename),
      marks.of([]),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
      EditorView.updateListener.of((update) => report(update)),
      editable
        ? [history(), bracketMatching(), lintGutter(), EditorView.lineWrapping]
        : EditorState.readOnly.of(true),
    ];
    const created = new EditorView({ parent: parent.current!, extensions });
    view.current = created;
    return () => created.destroy();
  }, [filename, label, editable]);

  useEffect(() => {
    const { doc } = view.current!.state;
    if (doc.toString() === text) return;
    view.current!.dispatch({ changes: { from: 0, to: doc.length, insert: text } });
  }, [text, filename, label, editable]);

  useEffect(() => {
    if (marked) view.current!.dispatch({ effects: marks.reconfigure(tint(view.current!.state.doc, marked)) });
  }, [marked, text, filename]);

  useEffect(() => {
    // While the user moves the cursor, the text must stay where it is.
    if (!shown || view.current!.hasFocus) return;
    const { from } = lineAt(view.current!.state.doc, shown.first_line);
    view.current!.dispatch({ effects: EditorView.scrollIntoView(from, { y: "start", yMargin: 48 }) });
  }, [shown, text, filename]);

  useEffect(() => {
    const { state } = view.current!;
    if (faults)
      view.current!.dispatch(
        setDiagnostics(
          state,
          faults.map((fault) => toDiagnostic(state, fault)),
        ),
      );
  }, [faults]);

  return <div ref={parent} />;
}
