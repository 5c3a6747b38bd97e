import { useQuery } from "@tanstack/react-query";
import { Play, ScanEye } from "lucide-react";
import { type ReactNode, useState } from "react";
import { createTrial, type DataOptions } from "../api/generated";
import { packed } from "../api/packing";
import { trialQuery, trialSampleQuery } from "../api/queries";
import { sending, SILENT, type Transfer } from "../api/upload";
import { useBuild } from "../builds/context";
import { type Reading, readingOf, toDataOptions } from "../data/reading";
import { ReadingFields } from "../data/ReadingFields";
import { ForEditors } from "../projects/current";
import { Action, ChooseFile } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { DropZone } from "../ui/DropZone";
import { shape } from "../ui/format";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Messages";
import { useStored } from "../ui/useStored";
import { Answer } from "./Answer";
import { BuildGeneration } from "./BuildGeneration";
import { Microphone } from "./Microphone";

const LIST = new Intl.ListFormat("en-GB");
const OFFERS = {
  image: ["Drop an image or an array", "A picture of another size is cropped to fit."],
  audio: ["Drop a recording or an array", "WAV and FLAC are resampled to the model's rate."],
  text: ["Or drop a text file or an array", "A file's first line is tried."],
  array: ["Drop an array or a table", "The first sample of an .npz, an .npy or CSV is tried."],
} as const;

export function BuildTrial() {
  const { decoder } = useBuild().report;
  return decoder ? <BuildGeneration decoder={decoder} /> : <SampleTrial />;
}

function SampleTrial() {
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
    // An empty field leaves the build's own option in force.
    const options = Object.entries(toDataOptions(reading));
    const stated = Object.fromEntries(options.filter(([, value]) => value !== null));
    const { data } = await createTrial({ path: { build_id: build.id }, ...sending(transfer, stated) });
    setFile(transfer.file);
    setTrialId(data.id);
  }

  const sample = useQuery(trialSampleQuery(build.id)).data;
  const [offer, advice] = OFFERS[sample?.kind ?? "array"];
  const inputs = LIST.format(report.inputs.map(({ source }) => `${shape(source.shape)} ${source.dtype}`));
  const again = (verb: string) =>
    file && (
      <Action className="small" action={() => send({ file, ...SILENT })}>
        {verb}
      </Action>
    );
  return (
    <div className="trial">
      <ForEditors>
        <div className="stack">
          {sample?.kind === "text" && (
            <TextSample needsTokenizer={sample.needs_tokenizer} send={(file) => send({ file, ...SILENT })} />
          )}
          {sample?.kind === "audio" && <Microphone send={(file) => send({ file, ...SILENT })} />}
          <DropZone title={offer} hint={`The model takes ${inputs}. ${advice}`} upload={send} />
          <Card title="How to read it" aside={again("Run it again")}>
            <ReadingFields reading={reading} onChange={setReading} />
          </Card>
        </div>
      </ForEditors>
      <div className="stack">
        {trialId ? (
          <Trial id={trialId} retry={again("Retry")} />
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

/** For a model that takes text. As JSON Lines, a comma or a line break in it splits nothing. */
function TextSample({
  needsTokenizer,
  send,
}: {
  needsTokenizer: boolean;
  send: (file: File) => Promise<void>;
}) {
  const [text, setText] = useState("");
  const [tokenizer, setTokenizer] = useState<File>();
  async function run() {
    const file = new File([JSON.stringify({ text })], "text.jsonl");
    const beside = tokenizer ? [{ path: "tokenizer.json", file: tokenizer }] : [];
    await send(await packed([{ path: file.name, file }, ...beside]));
  }
  return (
    <Card title="Type a text">
      <div className="stack">
        <textarea aria-label="Text" rows={3} value={text} onChange={({ target }) => setText(target.value)} />
        <div className="row">
          {needsTokenizer && (
            <ChooseFile title="The model came without its tokenizer" onFile={setTokenizer}>
              {tokenizer?.name ?? "tokenizer.json…"}
            </ChooseFile>
          )}
          <Action
            className="primary push-right"
            icon={<Play aria-hidden />}
            disabled={!text.trim()}
            action={run}
          >
            Run it
          </Action>
        </div>
      </div>
    </Card>
  );
}

/** `retry` takes the options in the form, which is where most failures are mended. */
function Trial({ id, retry }: { id: string; retry: ReactNode }) {
  return (
    <Loaded query={useQuery(trialQuery(id))} what="trial">
      {(trial) =>
        trial.report ? (
          <Answer name={trial.name} report={trial.report} />
        ) : (
          <Unfinished job={trial} noun="trial" hasForm={trial.status === "failed"}>
            {retry}
          </Unfinished>
        )
      }
    </Loaded>
  );
}
