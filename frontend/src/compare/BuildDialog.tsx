import { useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useState } from "react";
import type { CompileOptions, ModelItem, TargetStatus } from "../api/generated";
import { datasetsQuery, targetsQuery } from "../api/queries";
import { DataPicker } from "../data/DataPicker";
import { MetricField } from "../data/metrics";
import { useDeviceChecks } from "../devices/DeviceChecks";
import { Candidates, choiceOf } from "../hardware/Candidates";
import { NEEDS_CALIBRATION, OptionSections, QuantiseField, useBuildOptions } from "../options/BuildOptions";
import { useTuning } from "../options/Tuning";
import { FormDialog } from "../ui/FormDialog";
import { Opener } from "../ui/Opener";
import { useStartComparison } from "./start";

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
  const datasets = useQuery(datasetsQuery(model.project_id)).data?.items;
  const usable = targets.filter((target) => target.can_compile);
  const [choices, setChoices] = useState(usable.map(choiceOf));
  const [calibration, setCalibration] = useState("");
  const [labelled, setLabelled] = useState("");
  const [metric, setMetric] = useState("");
  const form = useBuildOptions(
    model,
    choices.map(({ target }) => target.name),
  );
  const tuning = useTuning(model.id);
  const devices = useDeviceChecks(model.project_id);
  const { quantize, calibrates } = form;

  async function submit() {
    if (choices.length + devices.chosen.length === 0) throw new Error("Add at least one target.");
    if (quantize && !calibration) throw new Error(NEEDS_CALIBRATION);
    const options: CompileOptions = {
      ...form.options,
      ...(await tuning.options()),
      ...(quantize && metric && { metric }),
    };
    const calibratesWithLabels =
      quantize && datasets?.find(({ id }) => id === calibration)?.summary?.labelled;
    await start({
      candidates: choices.map(({ target, hardware }) => ({ target: target.name, hardware })),
      devices: devices.chosen,
      options,
      calibration_id: (calibrates && calibration) || null,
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
      {devices.field}
      <div className="form-section">
        <QuantiseField form={form} />
        <DataPicker label="Labelled data, for accuracy" id={labelled} onChange={setLabelled} />
        {calibrates && (
          <>
            <DataPicker label="Calibration data" id={calibration} onChange={setCalibration} />
            <small>
              {quantize
                ? "Give 50 or more typical inputs. Without other labelled data, accuracy is counted on these."
                : "Optional. With typical inputs, the weights' rounding errors cancel better."}
            </small>
          </>
        )}
        {(labelled || quantize) && <MetricField value={metric} onChange={setMetric} />}
      </div>
      <OptionSections form={form}>{tuning.field}</OptionSections>
    </FormDialog>
  );
}
