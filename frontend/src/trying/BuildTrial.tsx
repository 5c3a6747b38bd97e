import { useQuery } from "@tanstack/react-query";
import { CircleCheck, CircleX, ScanEye } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { createTrial, type DataOptions, type Score, type TrialReport } from "../api/generated";
import { trialQuery } from "../api/queries";
import { sending, type Transfer } from "../api/upload";
import { useBuild } from "../builds/context";
import { type Reading, readingOf, toDataOptions } from "../data/reading";
import { ReadingFields } from "../data/ReadingFields";
import { ForEditors } from "../projects/current";
import { Action } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { DropZone } from "../ui/DropZone";
import { digits, shape } from "../ui/format";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Empty, Notes } from "../ui/Messages";
import { Bar } from "../ui/Share";
import { useStored } from "../ui/useStored";

const SILENT = { signal: new AbortController().signal, onProgress: () => undefined };

export function BuildTrial() {
  const { build, report } = useBuild();
  const [trialId, setTrialId] = useParameter("trial");
  const [file, setFile] = useState<File>();
  // The calibration file's own CSV dialect says nothing of a sample's.
  const [calibrated] = useState(() =>
    readingOf({
      ...(build.options.data_options as DataOptions),
      header: null,
      separator: null,
      decimal: null,
    }),
  );
  const [typed, setReading] = useStored<Partial<Reading>>(`reading.${build.model_id}`, calibrated);
  const reading = { ...calibrated, ...typed };

  async function send(transfer: Transfer) {
    const picture = transfer.file.type.startsWith("image/");
    // An empty field leaves the build's own option in force.
    const options = Object.entries(
      toDataOptions({ ...reading, resize: reading.resize || (picture ? "crop" : "") }),
    );
    const stated = Object.fromEntries(options.filter(([, value]) => value !== null));
    const { data } = await createTrial({ path: { build_id: build.id }, ...sending(transfer, stated) });
    setFile(transfer.file);
    setTrialId(data.id);
  }

  const inputs = report.inputs.map(({ source }) => `${shape(source.shape)} ${source.dtype}`).join(" and ");
  const again = file && (
    <Action className="small" action={() => send({ file, ...SILENT })}>
      Run it again
    </Action>
  );
  return (
    <div className="trial">
      <ForEditors>
        <div className="stack">
          <DropZone
            title="Drop an image or an array"
            hint={`The model takes ${inputs}. A picture of another size is cropped to fit.`}
            upload={send}
          />
          <Card title="How to read it" aside={again}>
            <ReadingFields reading={reading} onChange={setReading} />
          </Card>
        </div>
      </ForEditors>
      <div className="stack">
        {trialId ? (
          <Trial id={trialId} file={file} />
        ) : (
          <div className="card">
            <Empty icon={ScanEye} title="The answer shows here">
              <p>One sample runs through the compiled bundle and through the source model, side by side.</p>
            </Empty>
          </div>
        )}
      </div>
    </div>
  );
}

function Trial({ id, file }: { id: string; file: File | undefined }) {
  return (
    <Loaded query={useQuery(trialQuery(id))} what="trial">
      {(trial) =>
        trial.report ? (
          <Answer name={trial.name} report={trial.report} file={file} />
        ) : (
          <Unfinished job={trial} noun="trial" />
        )
      }
    </Loaded>
  );
}

function Answer({ name, report, file }: { name: string; report: TrialReport; file: File | undefined }) {
  const { agrees, largest_difference: difference } = report;
  const verdict = (
    <span className={`status ${agrees ? "succeeded" : "failed"}`}>
      {agrees ? <CircleCheck aria-hidden /> : <CircleX aria-hidden />}{" "}
      {agrees ? "The same class" : "Another class"}
    </span>
  );
  return (
    <>
      <Card title={name} aside={verdict}>
        <div className="stack">
          {file?.type.startsWith("image/") && <Picture file={file} />}
          <div className="answers">
            <Scores title="Compiled bundle" scores={report.compiled} />
            <Scores title="Source model" scores={report.reference} />
          </div>
          <small>
            {report.reference_name}, is on the right.
            {difference !== null && ` No value of the output differs by more than ${digits(difference)}.`}
          </small>
        </div>
      </Card>
      <Notes notes={report.notes} />
    </>
  );
}

function Picture({ file }: { file: File }) {
  const image = useRef<HTMLImageElement>(null);
  useEffect(() => {
    const address = URL.createObjectURL(file);
    image.current!.src = address;
    return () => URL.revokeObjectURL(address);
  }, [file]);
  return <img ref={image} className="sample" alt="The sample" />;
}

function Scores({ title, scores }: { title: string; scores: Score[] }) {
  // Probabilities are drawn from 0 to 1, and other scores over the range that they span.
  const values = scores.map(({ score }) => score ?? 0);
  const [low, high] = [Math.min(0, ...values), Math.max(1, ...values)];
  return (
    <section className="scores" aria-label={title}>
      <h3>{title}</h3>
      <ol>
        {scores.map(({ index, label, score }, rank) => (
          <li key={index}>
            <span title={label}>{label === String(index) ? `Class ${label}` : label}</span>
            <span>{score === null ? "" : digits(score)}</span>
            <Bar fraction={((score ?? low) - low) / (high - low)} hue={rank === 0 ? "blue" : "slate"} />
          </li>
        ))}
      </ol>
    </section>
  );
}
