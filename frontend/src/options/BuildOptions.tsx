import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import type { CompileOptions, ModelItem, OptionSchemas } from "../api/generated";
import { optionSchemasQuery } from "../api/queries";
import { describePins } from "../models/pins";
import { SelectField } from "../ui/Fields";
import { changed, defaultsOf, only, resolve, type Schema, titleOf, type Values } from "./schema";
import { SchemaForm } from "./SchemaForm";

/** Options that the form's user sets in a way of its own. */
const OWN_CONTROLS = ["hardware", "quantize", "metric"];
const IN_VIEW = ["weights", "ram", "flash", "stream", "stream_frames"];
export const NEEDS_CALIBRATION = "Quantising needs calibration data. Choose or upload some.";
const MORE = "More options";
const QUANTISE_TITLES: Record<string, string> = {
  auto: "Auto: int8, and finer where that errs",
  int8: "To int8",
  int16: "To int16 activations",
};

interface Section {
  /** A section without one is always open. */
  title?: string;
  about?: string;
  schema: Schema;
}

function sectionsOf(
  schemas: OptionSchemas,
  targets: string[],
  quantises: boolean,
  packs: boolean,
  inherited: Values,
): Section[] {
  const { importing, quantising, tuned, by_target } = schemas;
  const root: Schema = schemas.json_schema;
  const shown = (names: string[]) =>
    only(
      root,
      names.filter((name) => !OWN_CONTROLS.includes(name)),
    );
  const placed = [IN_VIEW, importing, quantising, tuned, "data_options", ...Object.values(by_target)].flat();
  const pins = describePins(inherited).join(", ");
  return [
    { schema: shown(IN_VIEW) },
    { title: "Quantisation", schema: shown(quantises ? quantising : packs ? ["keep_float"] : []) },
    {
      title: titleOf("data_options", root.properties!.data_options!),
      about: "Over what the calibration and labelled data state themselves.",
      schema: shown(["data_options"]),
    },
    {
      title: "Shapes, outputs and state",
      about: `Over the model's own${pins && ` (${pins})`}. A build that differs in these is marked as such.`,
      schema: shown(importing),
    },
    { title: MORE, schema: shown(Object.keys(root.properties!).filter((name) => !placed.includes(name))) },
    ...[...new Set(targets)].map((target) => ({
      title: `Options of ${target}`,
      schema: shown(by_target[target] ?? []),
    })),
  ].filter(({ schema }) => Object.keys(schema.properties!).length > 0);
}

/** The state of a form with a control for every option that these targets take. `options` is what to ask for. */
export function useBuildOptions(model: ModelItem | undefined, targets: string[]) {
  const schemas = useQuery(optionSchemasQuery).data;
  const [typed, setTyped] = useState<Values>({});
  const [quantize, setQuantize] = useState("");
  const root: Schema = schemas?.json_schema ?? {};
  // The server merges a map with the model's entry by entry, so the form holds only what it adds.
  const inherited = model?.options ?? {};
  const scalars = Object.entries(inherited).filter(([, value]) => typeof value !== "object");
  const base = { ...defaultsOf(root), ...Object.fromEntries(scalars) };
  const packs = Boolean(typed.weights);
  const sections = (schemas ? sectionsOf(schemas, targets, quantize !== "", packs, inherited) : []).map(
    (section) => ({
      ...section,
      asked: changed(section.schema, root, typed, base),
    }),
  );
  const options = Object.assign(
    {},
    quantize && { quantize },
    ...sections.map(({ asked }) => asked),
  ) as CompileOptions;
  const values = { ...base, ...typed };
  return {
    options,
    root,
    sections,
    values,
    setTyped,
    quantize,
    setQuantize,
    calibrates: packs || quantize !== "",
  };
}

type FormProps = { form: ReturnType<typeof useBuildOptions> };

export function QuantiseField({ form: { root, quantize, setQuantize } }: FormProps) {
  const ways = (resolve(root.properties?.quantize ?? {}, root).enum ?? []) as string[];
  return (
    <SelectField
      label="Quantise"
      choices={[
        ["", "No: keep the model's types"],
        ...ways
          .toSorted((a, b) => Number(b === "auto") - Number(a === "auto"))
          .map((way): [string, string] => [way, QUANTISE_TITLES[way] ?? `To ${way}`]),
      ]}
      value={quantize}
      onChange={setQuantize}
    />
  );
}

/** All options but the hardware, the way to quantise and the metric. `children` join the fields under More. */
export function OptionSections({ form, children }: FormProps & { children?: ReactNode }) {
  const { root, sections, values, setTyped } = form;
  return sections.map(({ title, about, schema, asked }) => {
    const fields = (
      <SchemaForm schema={schema} root={root} values={values} onChange={setTyped}>
        {title === MORE && children}
      </SchemaForm>
    );
    return title ? (
      <details key={title} className="option-section">
        <summary>
          {title}{" "}
          {titlesOf(asked, schema, root).map((each) => (
            <span key={each} className="tag">
              {each}
            </span>
          ))}
        </summary>
        {about && <small>{about}</small>}
        {fields}
      </details>
    ) : (
      <div key="" className="option-section">
        {fields}
      </div>
    );
  });
}

function titlesOf(asked: Values, schema: Schema, root: Schema): string[] {
  return Object.entries(asked).flatMap(([name, value]) => {
    const field = schema.properties![name]!;
    const own = resolve(field, root);
    return own.properties && own.default !== null
      ? titlesOf(value as Values, own, root)
      : titleOf(name, field);
  });
}
