import type { DecoderInfo, GenerationRequest } from "../api/generated";
import { Check, type Choices, LinesField, SelectField, TextField } from "../ui/Fields";

/** A generation's options, as typed. */
export const UNSET = {
  max_tokens: "",
  temperature: "",
  top_k: "",
  top_p: "",
  repetition_penalty: "",
  seed: "",
  system: "",
  raw: false,
  language: "",
  task: "",
};
export type Sampling = typeof UNSET;

const NUMBERS = [
  ["max_tokens", "Most new tokens", "until it stops"],
  ["temperature", "Temperature", "0, greedy"],
  ["top_k", "Top-k", "such as 40"],
  ["top_p", "Top-p", "such as 0.9"],
  ["repetition_penalty", "Repetition penalty", "1, none"],
  ["seed", "Seed", "0"],
] as const;

const LANGUAGES = new Intl.DisplayNames("en", { type: "language" });

/** A model's code may be one that the browser refuses. */
export const languageName = (code: string) => (/^[a-z]{2,3}$/.test(code) && LANGUAGES.of(code)) || code;

const languageChoices = (codes: string[]): Choices =>
  codes.map((code): Choices[number] => [code, languageName(code)]).sort((a, b) => a[1].localeCompare(b[1]));

export const hasTemplate = (decoder: DecoderInfo) => decoder.has_chat_template && decoder.has_tokenizer;

/** Numbers go as they were typed: the server reads them, and says what is wrong with one. */
export function toRequest(typed: Sampling, decoder: DecoderInfo): GenerationRequest {
  const numbers = NUMBERS.map(([name]) => [name, typed[name].trim()] as const).filter(([, text]) => text);
  const chat = typed.raw ? { raw: true } : { system: typed.system || null };
  const speech = { language: typed.language || null, task: typed.task || null };
  return {
    ...Object.fromEntries(numbers),
    ...(hasTemplate(decoder) && chat),
    ...(decoder.languages.length > 0 && speech),
  };
}

interface SamplingProps {
  decoder: DecoderInfo;
  typed: Sampling;
  onChange: (typed: Sampling) => void;
}

export function SamplingFields({ decoder, typed, onChange }: SamplingProps) {
  return (
    <div className="stack">
      <div className="fields">
        {decoder.languages.length > 0 && (
          <>
            <SelectField
              label="Language"
              choices={[["", "Detect"], ...languageChoices(decoder.languages)]}
              value={typed.language}
              onChange={(language) => onChange({ ...typed, language })}
            />
            <SelectField
              label="Task"
              choices={[
                ["", "Transcribe"],
                ["translate", "Translate into English"],
              ]}
              value={typed.task}
              onChange={(task) => onChange({ ...typed, task })}
            />
          </>
        )}
        {NUMBERS.map(([name, label, placeholder]) => (
          <TextField
            key={name}
            label={label}
            placeholder={placeholder}
            inputMode="decimal"
            value={typed[name]}
            onChange={(value) => onChange({ ...typed, [name]: value })}
          />
        ))}
      </div>
      {hasTemplate(decoder) && (
        <>
          {!typed.raw && (
            <LinesField
              label="System message"
              placeholder="the template's own"
              value={typed.system}
              onChange={(system) => onChange({ ...typed, system })}
            />
          )}
          <Check checked={typed.raw} onChange={(raw) => onChange({ ...typed, raw })}>
            Continue the text as it is, without the chat template
          </Check>
        </>
      )}
    </div>
  );
}
