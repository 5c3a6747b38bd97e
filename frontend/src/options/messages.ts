// The server words its messages for the command line. Every answer passes through here, so that no view has to.

import type { OptionSchemas } from "../api/generated";
import { resolve, type Schema, titleOf } from "./schema";

/** The fields of an answer that hold messages, alone or in a list. Others may hold a user's own text. */
const MESSAGE_FIELDS = new Set(
  "advice caption detail error expected headline limit message method notes problem reason refusal".split(
    " ",
  ),
);

/** Most of a graph's bytes. They hold no messages, and searching them delays a large graph by a second. */
const BULK_FIELDS = new Set(["attributes", "histograms", "roles", "sources", "tensors"]);

/** Flags that are no options: the data that a build is given. */
const DATA_CONTROLS = new Map([
  ["calibration", "Calibration data"],
  ["validation", "Labelled data"],
  ["tokenizer", "Tokenizer"],
]);

const LISTING = "`edgesmith inspect --json` lists";
const MENTION = /--[a-z]|-O0|\boptions[.:]|[a-z]_[a-z]/;
// A user's name for something, or a command: both stay as they are.
const QUOTED = '"[^"\\n]*"|`[^`\\n]*`';
const WORD = String.raw`'[^']*'|[^\s"']*[^\s"'.,;:)]`;
// With the word after it, and the space before any flag that follows.
const FLAG = String.raw`(?<flag>-O0|--[a-z][a-z\d-]*)(?![\w-])(?: (?!-[-O])(?<word>${WORD}))?(?<joined> (?=--))?`;
const PATH = String.raw`options\.(?<path>[\w.]*\w)`;
// Of a hardware description, as in `weight_bytes = 64`.
const FIELD = String.raw`(?<field>[a-z]\w*_\w+)(?: = (?<size>\d+(?:,\d{3})*))?`;
const PARTS = new RegExp(String.raw`${QUOTED}|(?<![\w./-])(?:${FLAG}|${PATH}|${FIELD})`, "g");
/** As in `--calibration X.npz` and `--outputs TENSOR`. */
const PLACEHOLDER = /^[A-Z]+(\.npz)?$/;

interface Control {
  title: string;
  schema: Schema;
}

function controlIn(parent: Schema, name: string, root: Schema): Control | undefined {
  if (!Object.hasOwn(parent.properties ?? {}, name)) return undefined;
  const field = parent.properties![name]!;
  return { title: titleOf(name, field), schema: resolve(field, root) };
}

/** A flag is its option's name, or the singular of a map's. Those of the data and the camera are not nested. */
function controlOfFlag(flag: string, root: Schema): Control | undefined {
  const name = flag === "-O0" ? "optimize" : flag.replace(/^--(no-)?/, "").replaceAll("-", "_");
  if (DATA_CONTROLS.has(name)) return { title: DATA_CONTROLS.get(name)!, schema: {} };
  const inside = (parent: string, own: string) => controlIn(controlIn(root, parent, root)!.schema, own, root);
  const ofCamera = name.startsWith("camera_") ? inside("camera", name.slice("camera_".length)) : undefined;
  if (ofCamera) return { ...ofCamera, title: `Camera, ${ofCamera.title.toLowerCase()}` };
  return controlIn(root, name, root) ?? controlIn(root, `${name}s`, root) ?? inside("data_options", name);
}

/** Whether the word after a flag is its value, and not the rest of the sentence. */
function isValue(word: string, { type, enum: choices, properties }: Schema): boolean {
  if (type === "boolean") return false;
  const known = [...(choices ?? []), ...(properties?.layout?.enum ?? [])];
  return known.includes(word) || /^'|[\d=,]/.test(word);
}

function ofFlag(flag: string, word: string | undefined, { title, schema }: Control): string {
  const rest = word ? ` ${word}` : "";
  if (flag === "-O0" || flag.startsWith("--no-")) return `“${title}: off”${rest}`;
  if (word && PLACEHOLDER.test(word) && schema.type !== "boolean") return `“${title}”`;
  return word && isValue(word, schema) ? `“${title}: ${word.replaceAll("'", "")}”` : `“${title}”${rest}`;
}

/** A path in a request, such as `options.data_options.mean` or `options.dims.height`. */
function ofPath(path: string, root: Schema): string | undefined {
  const [name, ...rest] = path.split(".");
  const outer = controlIn(root, name!, root);
  const inner = outer && rest[0] ? controlIn(outer.schema, rest[0], root) : undefined;
  if (inner) return `“${inner.title}”`;
  const entry = outer?.schema.additionalProperties && rest[0] ? `, ${rest[0]}` : "";
  return outer && `“${outer.title}”${entry}`;
}

type Part = Partial<Record<"flag" | "word" | "joined" | "path" | "field" | "size", string>>;

function ofPart({ flag, word, joined, path, field, size }: Part, schemas: OptionSchemas): string | undefined {
  const root: Schema = schemas.json_schema;
  if (path) return ofPath(path, root);
  if (field && Object.hasOwn(schemas.hardware_titles, field))
    return `“${titleOf(field, { title: schemas.hardware_titles[field] })}${size ? `: ${size}` : ""}”`;
  const control = flag && controlOfFlag(flag, root);
  if (!control) return undefined;
  const named = ofFlag(flag, word, control);
  return named + (!joined ? "" : named.endsWith("”") ? " and " : " ");
}

const reworded = (message: string, schemas: OptionSchemas) =>
  message
    .replaceAll(LISTING, "The model's graph shows")
    .replace(/^Bad request: (options: |(?=options\.))/, "")
    .replace(PARTS, (whole, ...rest: unknown[]) => ofPart(rest.at(-1) as Part, schemas) ?? whole);

type Holder = Record<string, unknown>;
type Place = [holder: Holder, key: string];

/** A search hit's detail is the user's own text. A log's last line repeats its job's error. */
const holdsMessages = (holder: Holder, key: string) =>
  (MESSAGE_FIELDS.has(key) && !(key === "detail" && "title" in holder)) ||
  (key === "text" && "at" in holder && String(holder.text).startsWith("Failed: "));

function findMentions(holder: Holder, inMessages: boolean, found: Place[]): Place[] {
  for (const key in holder) {
    const value = holder[key];
    if (BULK_FIELDS.has(key) || (Array.isArray(value) && typeof value[0] === "number")) continue;
    const isMessage = inMessages || holdsMessages(holder, key);
    if (typeof value === "string" && isMessage && MENTION.test(value)) found.push([holder, key]);
    else if (typeof value === "object" && value)
      findMentions(value as Holder, isMessage && Array.isArray(value), found);
  }
  return found;
}

/** Rewords an answer's messages in place, so that they name the page's controls. */
export async function nameControls(answer: unknown, options: () => Promise<OptionSchemas>): Promise<unknown> {
  const places = typeof answer === "object" && answer ? findMentions(answer as Holder, false, []) : [];
  if (places.length === 0) return answer;
  const schemas = await options();
  for (const [holder, key] of places) holder[key] = reworded(holder[key] as string, schemas);
  return answer;
}
