import { useQuery } from "@tanstack/react-query";
import { Play, Plus, X } from "lucide-react";
import { useState } from "react";
import { createSweep, type TargetSchemas } from "../api/generated";
import { everyModelQuery, sweepQuery, sweepsQuery } from "../api/queries";
import { DataPicker } from "../data/DataPicker";
import { OTHER_SHAPES } from "../models/pins";
import { NEEDS_CALIBRATION, OptionSections, QuantiseField, useBuildOptions } from "../options/BuildOptions";
import { ForEditors, useProject } from "../projects/current";
import { Action } from "../ui/Actions";
import { useChangeAddress, useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { type Choices, SelectField, TextField } from "../ui/Fields";
import { date, label, plural } from "../ui/format";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { parseNumber, type Values } from "../options/schema";
import { SweepResult } from "./SweepResult";

type Axis = [parameter: string, values: string];

const showSize = (value: number) => (value > 0 && value % 1024 === 0 ? `${value / 1024}K` : value);

const firstAxes = ({ sweep_defaults }: TargetSchemas) =>
  Object.entries(sweep_defaults).map(([name, values]): Axis => [
    name,
    values.map((value) => (name.endsWith("bytes") ? showSize(value) : value)).join(", "),
  ]);

const valuesOf = (text: string) => text.split(/[,;]|\s+(?=\d)/).flatMap((value) => parseNumber(value) ?? []);

interface SweepProps {
  target: string;
  schemas: TargetSchemas;
  hardware: Values | undefined;
}

/** Tries a model on variations of the machine that the form describes. */
export function Sweep({ target, schemas, hardware }: SweepProps) {
  const models =
    useQuery(everyModelQuery(useProject().id)).data?.items.filter(({ status }) => status === "succeeded") ??
    [];
  const [statedModel] = useParameter("model");
  const [statedSweep, chooseSweep] = useParameter("sweep");
  const change = useChangeAddress();
  const [axes, setAxes] = useState(firstAxes(schemas));
  const [calibration, setCalibration] = useState("");
  const modelId = statedModel ?? models[0]?.id ?? "";
  const form = useBuildOptions(
    models.find(({ id }) => id === modelId),
    [target],
  );
  const isAdf = Boolean(hardware?.adf);
  const sweeps =
    useQuery({ ...sweepsQuery(modelId), enabled: modelId !== "" }).data?.items.filter(
      ({ queue }) => queue === target,
    ) ?? [];
  const sweepId = statedSweep ?? sweeps.find(({ current }) => current)?.id;
  const results: Choices = sweeps.map(({ id, created_at, current }) => [
    id,
    date(created_at) + (current ? "" : ` · ${OTHER_SHAPES}`),
  ]);
  const unused = schemas.sweep_parameters.filter((name) => !axes.some(([used]) => used === name));
  const machines = axes.reduce(
    (total, [, text]) => total * new Set(valuesOf(text)).size,
    Math.sign(axes.length),
  );

  async function start() {
    if (form.quantize && !calibration) throw new Error(NEEDS_CALIBRATION);
    const vary = Object.fromEntries(axes.map(([name, text]) => [name, valuesOf(text)]));
    const { data } = await createSweep({
      path: { model_id: modelId },
      body: {
        target,
        vary,
        options: { ...form.options, hardware },
        calibration_id: (form.calibrates && calibration) || null,
      },
    });
    change({ model: modelId, sweep: data.id });
  }

  const aside = (
    <>
      <SelectField
        inline
        label="Model"
        choices={models.map(({ id, title }) => [id, title])}
        value={modelId}
        onChange={(model) => change({ model, sweep: null })}
      />
      {sweeps.length > 0 && (
        <SelectField
          inline
          label="Result"
          choices={sweepId ? results : [["", "None of these shapes"], ...results]}
          value={sweepId ?? ""}
          onChange={chooseSweep}
        />
      )}
      <ForEditors>
        <Action
          className="primary"
          icon={<Play aria-hidden />}
          action={start}
          disabled={!hardware || isAdf || !modelId || machines === 0}
        >
          {machines > 0 ? `Try ${plural(machines, "machine")}` : "Try"}
        </Action>
      </ForEditors>
    </>
  );
  return (
    <>
      <Card title="Sweep" aside={aside}>
        <div className="axes">
          <p className="muted">
            Runs a model on every combination of these values, and otherwise on the machine above.
            {!modelId && " Add a model to this project first."}
            {isAdf && " An OpenASIP machine cannot be varied: drop it to sweep around its values."}
          </p>
          {axes.map(([name, text], place) => (
            <div key={name} className="axis" role="group" aria-label={label(name)}>
              <SelectField
                label="Vary"
                choices={[name, ...unused].map((each) => [each, label(each)])}
                value={name}
                onChange={(to) => setAxes(axes.with(place, [to, text]))}
              />
              <TextField
                label="Over"
                value={text}
                onChange={(typed) => setAxes(axes.with(place, [name, typed]))}
              />
              <button
                className="icon quiet"
                aria-label="Remove"
                disabled={axes.length === 1}
                onClick={() => setAxes(axes.toSpliced(place, 1))}
              >
                <X aria-hidden />
              </button>
            </div>
          ))}
          <button
            className="small"
            disabled={!unused[0]}
            onClick={() => setAxes([...axes, [unused[0]!, ""]])}
          >
            <Plus aria-hidden /> {axes.length > 0 ? "Vary another" : "Vary a field"}
          </button>
          <div className="form-section">
            <QuantiseField form={form} />
            {form.calibrates && (
              <DataPicker label="Calibration data" id={calibration} onChange={setCalibration} />
            )}
          </div>
          <details className="option-section">
            <summary>Options of each build</summary>
            <div className="stack">
              <OptionSections form={form} />
            </div>
          </details>
        </div>
      </Card>
      {sweepId && <Outcome id={sweepId} />}
    </>
  );
}

function Outcome({ id }: { id: string }) {
  return (
    <Loaded query={useQuery(sweepQuery(id))} what="sweep">
      {(job) => (job.report ? <SweepResult sweep={job} /> : <Unfinished job={job} noun="sweep" />)}
    </Loaded>
  );
}
