import { useQuery } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { useState } from "react";
import { type DataOptions, type DatasetItem, uploadDataset } from "../api/generated";
import { datasetsQuery } from "../api/queries";
import { sending, type Transfer } from "../api/upload";
import { useProject } from "../projects/current";
import { ChooseFile } from "../ui/Actions";
import { Dialog } from "../ui/Dialog";
import { DropZone } from "../ui/DropZone";
import { SelectField } from "../ui/Fields";
import { bytes, plural } from "../ui/format";
import { Failure } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { readingOf, toDataOptions } from "./reading";
import { ReadingFields } from "./ReadingFields";

export const DATA_KINDS =
  "An .npz, an .npy, CSV, audio or text, or class folders of images, recordings or texts, zipped or not.";

const SAMPLE_NOUNS = {
  arrays: "row",
  table: "row",
  logs: "row",
  images: "image",
  audio: "recording",
  texts: "text",
};

export function describeData({ summary, size_bytes, status }: DatasetItem): string {
  const size = summary?.samples ? plural(summary.samples, SAMPLE_NOUNS[summary.kind]) : bytes(size_bytes);
  return [size, summary?.labelled && "labelled", status === "failed" && "unreadable"]
    .filter(Boolean)
    .join(", ");
}

interface DataPickerProps {
  label: string;
  /** Empty while no data set is chosen. */
  id: string;
  /** A data set that was just uploaded comes with its options. */
  onChange: (id: string, options?: DataOptions) => void;
}

/** Chooses one of the project's data sets, or uploads one. */
export function DataPicker({ label, id, onChange }: DataPickerProps) {
  const query = useQuery(datasetsQuery(useProject().id));
  const datasets = query.data?.items ?? [];
  const error = datasets.find((dataset) => dataset.id === id)?.error ?? query.error?.message;
  return (
    <div className="data-picker" role="group" aria-label={`Choice of ${label.toLowerCase()}`}>
      <SelectField
        label={label}
        value={id}
        choices={[
          ["", "None"],
          ...datasets.map((dataset): [string, string] => [
            dataset.id,
            `${dataset.title} (${describeData(dataset)})`,
          ]),
        ]}
        onChange={onChange}
      />
      <Opener
        dialog={(close) => <UploadData onDone={(made) => onChange(made.id, made.options)} onClose={close} />}
      >
        <Upload aria-hidden /> Upload
      </Opener>
      {error && <Failure title="The data cannot be used" message={error} />}
    </div>
  );
}

export function UploadData({
  onDone,
  onClose,
}: {
  onDone?: (made: DatasetItem) => void;
  onClose: () => void;
}) {
  const { id: project_id } = useProject();
  const [reading, setReading] = useState(readingOf);
  const [tokenizer, setTokenizer] = useState<File>();

  async function upload(transfer: Transfer) {
    const { data } = await uploadDataset(
      sending(transfer, toDataOptions(reading), { project_id, ...(tokenizer && { tokenizer }) }),
    );
    onDone?.(data);
    onClose();
  }

  return (
    <Dialog title="Upload a data set" onClose={onClose} wide>
      <div className="stack">
        <p className="muted">
          The model is given (value − mean) × scale. Set these first: the data set keeps them.
        </p>
        <ReadingFields reading={reading} onChange={setReading}>
          <div className="field">
            Tokenizer
            <ChooseFile title="For a file of text, unless the model's zip holds it" onFile={setTokenizer}>
              {tokenizer?.name ?? "tokenizer.json…"}
            </ChooseFile>
          </div>
        </ReadingFields>
        <DropZone title="Drop the data here" hint={DATA_KINDS} upload={upload} />
      </div>
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}
