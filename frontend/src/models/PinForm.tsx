import { Plus, X } from "lucide-react";
import { useState } from "react";
import { type ImportOptions, inspectModel, type ModelItem } from "../api/generated";
import { ModelState } from "../options/ModelState";
import { Check, SelectField, TextField } from "../ui/Fields";
import { Failure } from "../ui/Messages";
import { useAction } from "../ui/useAction";
import { cutAskedFor, type Pin, pinsAskedFor, toOptions, VALUE_PATTERNS } from "./pins";

const BLANK: Pin = { kind: "dim", name: "", value: "" };
const VALUES = {
  dim: { label: "Size", example: "224 or 1..256" },
  shape: { label: "Shape", example: "1x3x224x224" },
  bound: { label: "Bound", example: "100" },
};

/** Sets a model's free dimensions and its outputs, and imports it again with them. */
export function PinForm({ model, onClose }: { model: ModelItem; onClose?: () => void }) {
  const [pins, setPins] = useState(() => pinsAskedFor(model));
  const [cut, setCut] = useState(() => cutAskedFor(model));
  const stated: ImportOptions = model.options;
  const [signature, setSignature] = useState(stated.signature ?? "");
  const [float32, setFloat32] = useState(stated.float32 ?? false);
  const [state, setState] = useState(stated.state ?? model.error_details?.suggested?.state ?? {});
  const { start, isPending, error } = useAction(
    () =>
      inspectModel({
        path: { model_id: model.id },
        body: { ...stated, ...toOptions(pins, cut), signature: signature.trim() || null, float32, state },
      }),
    onClose,
  );

  return (
    <form
      className="stack pins"
      onSubmit={(event) => {
        event.preventDefault();
        start();
      }}
    >
      <p className="muted">
        A free batch dimension is 1 unless you pin it. Any other needs a size, or a range for each run to
        choose from. To leave out a model's end, cut it at the tensors before. Earlier builds keep their own.
      </p>
      {pins.map((pin, index) => (
        <PinRow
          key={index}
          pin={pin}
          onChange={(change) => setPins(pins.with(index, { ...pin, ...change }))}
          onRemove={() => setPins(pins.toSpliced(index, 1))}
        />
      ))}
      <TextField
        label="Cut at"
        placeholder="The model's own outputs, or tensor names with commas between"
        value={cut}
        onChange={setCut}
      />
      <ModelState value={state} onChange={setState} />
      <SignatureField model={model} value={signature} onChange={setSignature} />
      <Check
        checked={float32}
        onChange={setFloat32}
        hint="Less exact, but it runs on hardware that has no doubles."
      >
        Compute float64 in float32
      </Check>
      {error && <Failure title="The options were not saved" message={error.message} />}
      <div className="row">
        <button type="button" onClick={() => setPins([...pins, BLANK])}>
          <Plus aria-hidden /> Pin a dimension
        </button>
        <div className="row push-right">
          {onClose && (
            <button type="button" onClick={onClose}>
              Cancel
            </button>
          )}
          <button className="primary" disabled={isPending}>
            Import again
          </button>
        </div>
      </div>
    </form>
  );
}

interface SignatureProps {
  model: ModelItem;
  value: string;
  onChange: (signature: string) => void;
}

/** Only TFLite has signatures. A failed import may list them. */
function SignatureField({ model: { error_details, summary }, ...field }: SignatureProps) {
  const listed = error_details?.signatures ?? [];
  if (listed.length > 0) {
    const choices = [...new Set([field.value, ...listed])].map((name): [string, string] => [
      name,
      name || "Choose one",
    ]);
    return <SelectField label="Signature" choices={choices} {...field} />;
  }
  if (summary && summary.format !== "tflite") return null;
  return <TextField label="Signature" placeholder="TFLite only. By default, serving_default" {...field} />;
}

interface PinRowProps {
  pin: Pin;
  onChange: (change: Partial<Pin>) => void;
  onRemove: () => void;
}

function PinRow({ pin, onChange, onRemove }: PinRowProps) {
  const { label, example } = VALUES[pin.kind];
  return (
    <div className="pin" role="group" aria-label={pin.name || "New pin"}>
      <label className="field">
        Pin
        <select value={pin.kind} onChange={({ target }) => onChange({ kind: target.value as Pin["kind"] })}>
          <option value="dim">Dimension</option>
          <option value="shape">Input shape</option>
          <option value="bound">Node bound</option>
        </select>
      </label>
      <label className="field">
        Name
        <input required value={pin.name} onChange={({ target }) => onChange({ name: target.value })} />
      </label>
      <label className="field">
        {label}
        <input
          required
          pattern={VALUE_PATTERNS[pin.kind]}
          placeholder={`such as ${example}`}
          title={`For example, ${example}`}
          value={pin.value}
          onChange={({ target }) => onChange({ value: target.value })}
        />
      </label>
      <button type="button" className="icon quiet" aria-label="Remove" title="Remove" onClick={onRemove}>
        <X aria-hidden />
      </button>
    </div>
  );
}
