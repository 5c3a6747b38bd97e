import { useQuery } from "@tanstack/react-query";
import { Play, Plus, TriangleAlert, X } from "lucide-react";
import { useState } from "react";
import type { CompileOptions, ModelItem, TargetStatus } from "../api/generated";
import { datasetsQuery, targetsQuery } from "../api/queries";
import { DataPicker } from "../data/DataPicker";
import { MetricField } from "../data/metrics";
import { useSavedHardware } from "../hardware/saved";
import { OptionSections, QuantiseField, useBuildOptions } from "../options/BuildOptions";
import { useTuning } from "../options/Tuning";
import { Options } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Opener } from "../ui/Opener";
import { useStartComparison } from "./start";

/** `hardware` names a preset, or a description saved in this browser. */
interface Choice {
  id: number;
  target: TargetStatus;
  hardware: string;
}

export function BuildButton({ model, className }: { model: ModelItem; className?: string }) {
  const targets = useQuery(targetsQuery).data;
  return (
    <Opener
      className={className}
      disabled={!targets}
      dialog={(close) => <BuildDialog model={model} targets={targets!} onClose={close} />}
    >
      <Play aria-hidden /> Build and run…
    </Opener>
  );
}

function BuildDialog({
  model,
  targets,
  onClose,
}: {
  model: ModelItem;
  targets: TargetStatus[];
  onClose: () => void;
}) {
  const start = useStartComparison(model.id);
  const { savedFor } = useSavedHardware();
  const datasets = useQuery(datasetsQuery(model.project_id)).data?.items;
  const usable = targets.filter((target) => target.can_compile);
  const [choices, setChoices] = useState(
    usable.map((target, id) => ({ id, target, hardware: target.default_hardware })),
  );
  const [calibration, setCalibration] = useState("");
  const [labelled, setLabelled] = useState("");
  const [metric, setMetric] = useState("");
  const form = useBuildOptions(
    model,
    choices.map(({ target }) => target.name),
  );
  const tuning = useTuning(model.id);
  const { quantize } = form;

  async function submit() {
    if (choices.length === 0) throw new Error("Add at least one target.");
    if (quantize && !calibration)
      throw new Error("Quantising needs calibration data. Choose or upload some.");
    const options: CompileOptions = {
      ...form.options,
      ...(await tuning.options()),
      ...(quantize && metric && { metric }),
    };
    const calibratesWithLabels =
      quantize && datasets?.find(({ id }) => id === calibration)?.summary?.labelled;
    await start({
      candidates: choices.map(({ target, hardware }) => ({
        target: target.name,
        hardware: savedFor(target.name)[hardware] ?? hardware,
      })),
      options,
      calibration_id: quantize ? calibration : null,
      validation_id: (quantize && labelled) || null,
      dataset_id: labelled || (calibratesWithLabels ? calibration : null),
      metric: (labelled && metric) || null,
    });
  }

  return (
    <FormDialog
      title={`Build and run ${model.title}`}
      verb="Build and run"
      submit={submit}
      onClose={onClose}
      wide
    >
      <Candidates targets={usable} choices={choices} onChange={setChoices} />
      <div className="form-section">
        <QuantiseField form={form} />
        <DataPicker label="Labelled data, for accuracy" id={labelled} onChange={setLabelled} />
        {quantize && (
          <>
            <DataPicker label="Calibration data" id={calibration} onChange={setCalibration} />
            <small>
              Give 50 or more typical inputs. Without other labelled data, accuracy is counted on these.
            </small>
          </>
        )}
        {(labelled || quantize) && <MetricField value={metric} onChange={setMetric} />}
      </div>
      <OptionSections form={form}>{tuning.field}</OptionSections>
    </FormDialog>
  );
}

interface CandidatesProps {
  targets: TargetStatus[];
  choices: Choice[];
  onChange: (choices: Choice[]) => void;
}

function Candidates({ targets, choices, onChange }: CandidatesProps) {
  const { savedFor } = useSavedHardware();
  const choiceOf = (id: number, target: TargetStatus) => ({ id, target, hardware: target.default_hardware });
  return (
    <div className="candidates">
      {choices.map(({ id, target, hardware }, place) => (
        <div key={id} className="candidate" role="group" aria-label={`${target.name} on ${hardware}`}>
          <select
            aria-label="Target"
            value={target.name}
            onChange={(event) =>
              onChange(choices.with(place, choiceOf(id, targets[event.target.selectedIndex]!)))
            }
          >
            <Options choices={targets.map(({ name }) => [name, name])} />
          </select>
          <select
            aria-label="Hardware"
            value={hardware}
            onChange={(event) => onChange(choices.with(place, { id, target, hardware: event.target.value }))}
          >
            <Options
              choices={Object.keys({ ...target.presets, ...savedFor(target.name) }).map((name) => [
                name,
                name,
              ])}
            />
          </select>
          {target.can_run ? (
            <small>{target.presets[hardware] ?? "Your own description"}</small>
          ) : (
            <small className="caution row">
              <TriangleAlert aria-hidden /> Built but not run. {target.detail}
            </small>
          )}
          <button
            type="button"
            className="icon quiet"
            aria-label="Remove"
            onClick={() => onChange(choices.toSpliced(place, 1))}
          >
            <X aria-hidden />
          </button>
        </div>
      ))}
      <button
        type="button"
        className="small"
        onClick={() => onChange([...choices, choiceOf((choices.at(-1)?.id ?? 0) + 1, targets[0]!)])}
      >
        <Plus aria-hidden /> Add hardware
      </button>
    </div>
  );
}
