import { useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useState } from "react";
import { changeRun, createRun, importRun, type RunItem, uploadDataset } from "../api/generated";
import { datasetsQuery, runQuery, runsQuery } from "../api/queries";
import { sending, type Transfer } from "../api/upload";
import { DATA_KINDS, DataPicker } from "../data/DataPicker";
import { MetricField, showScore } from "../data/metrics";
import { readingOf, toDataOptions } from "../data/reading";
import { ReadingFields } from "../data/ReadingFields";
import { ForEditors } from "../projects/current";
import { ConfusionCard } from "../trying/Confusion";
import { Action, Save } from "../ui/Actions";
import { usePage } from "../ui/address";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Dialog } from "../ui/Dialog";
import { DropZone } from "../ui/DropZone";
import { date, percent } from "../ui/format";
import { JobControl, JobStatus } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Opener } from "../ui/Opener";
import { Pager } from "../ui/Pager";
import { Ports } from "../ui/Ports";
import { type Column, Table } from "../ui/Table";
import { useBuild, useFigures } from "./context";
import { RunSeeded } from "./NotMeasured";
import { RunFigures } from "./RunFigures";

/** Labels that gave no accuracy are explained in the run's report. */
function Accuracy({ run }: { run: RunItem }) {
  const accuracy = run.summary?.accuracy;
  const report = useQuery({ ...runQuery(run.id), enabled: accuracy === null && run.dataset_name !== null })
    .data?.report;
  const score = run.summary?.score;
  return score || typeof accuracy === "number" ? (
    <span className="row">
      <strong>{score ? showScore(score) : percent(accuracy!)}</strong>{" "}
      {score && <small title={score.title}>{score.metric}</small>} <AccuracyChoice run={run} />
    </span>
  ) : (
    <small>{report?.notes.join(" ")}</small>
  );
}

/** Marks the run that gives the build's accuracy, and lets an editor pick another. */
function AccuracyChoice({ run }: { run: RunItem }) {
  const leads = useFigures().data?.accuracy_run_id === run.id;
  const pick = () => changeRun({ path: { run_id: run.id }, body: { picked: !run.picked } });
  return (
    <>
      {leads && <span className="tag">the build's accuracy</span>}
      <ForEditors>
        <Action className="small" action={pick}>
          {run.picked ? "Use the newest" : leads ? "Keep this one" : "Use this one"}
        </Action>
      </ForEditors>
    </>
  );
}

function Latency({ run }: { run: RunItem }) {
  const leads = useFigures().data?.run_id === run.id && run.summary !== null;
  return (
    <>
      {leads && <span className="tag">the build's time</span>} <RunFigures run={run} />
    </>
  );
}

function RunStored() {
  const { build } = useBuild();
  const datasets = useQuery(datasetsQuery(build.project_id)).data?.items;
  const [id, setId] = useState("");
  const [reading, setReading] = useState(readingOf);
  const [metric, setMetric] = useState("");
  const run = async () =>
    createRun({
      path: { build_id: build.id },
      body: { dataset_id: id, data_options: toDataOptions(reading), metric: metric || null },
    });
  const start = (
    <Action className="small" icon={<Play aria-hidden />} action={run} disabled={!id}>
      Run on it
    </Action>
  );
  return (
    <Card title="Or run a stored data set" aside={start}>
      <div className="stack">
        <DataPicker
          label="Data set"
          id={id}
          onChange={(chosen, options = datasets?.find((each) => each.id === chosen)?.options) => {
            setId(chosen);
            setReading(readingOf(options));
          }}
        />
        <MetricField value={metric} onChange={setMetric} />
        <ReadingFields reading={reading} onChange={setReading} />
      </div>
    </Card>
  );
}

/** Takes what the bundle's self-test printed on a board, as a measured run. */
function ImportLog() {
  const path = { build_id: useBuild().build.id };
  const dialog = (close: () => void) => (
    <Dialog title="Import a board's log" onClose={close}>
      <div className="stack">
        <DropZone
          single
          title="Drop the log here"
          hint="What this bundle's self-test printed on your board. It becomes a measured run."
          upload={({ file }) => importRun({ path, body: { file } }).then(close)}
        />
      </div>
      <footer>
        <button onClick={close}>Close</button>
      </footer>
    </Dialog>
  );
  return (
    <ForEditors>
      <Opener className="small" dialog={dialog}>
        Import a board's log
      </Opener>
    </ForEditors>
  );
}

function Actions({ run }: { run: RunItem }) {
  if (run.status !== "succeeded") return <JobControl id={run.id} job={run} />;
  if (run.imported) return null;
  return (
    <span className="row">
      <Save path={`/runs/${run.id}/inputs`}>Inputs</Save>
      <Save path={`/runs/${run.id}/outputs`}>Outputs</Save>
    </span>
  );
}

const COLUMNS: Column<RunItem>[] = [
  {
    title: "Data",
    kind: "name",
    cell: (run) => (
      <>
        {run.imported ? "A board's log" : (run.dataset_name ?? "Seeded inputs")}
        <small>{date(run.created_at)}</small>
      </>
    ),
  },
  { title: "Status", cell: (run) => <JobStatus job={run} /> },
  { title: "Accuracy", kind: "wrap", badge: <Basis of="counted" />, cell: (run) => <Accuracy run={run} /> },
  { title: "Latency", kind: "number", cell: (run) => <Latency run={run} /> },
  { title: "Actions", kind: "actions", cell: (run) => <Actions run={run} /> },
];

export function BuildRuns() {
  const { build, report } = useBuild();
  const runs = useQuery(runsQuery(build.id, usePage()));

  async function runOn(transfer: Transfer) {
    const { data: dataset } = await uploadDataset(sending(transfer, {}, { project_id: build.project_id }));
    await createRun({ path: { build_id: build.id }, body: { dataset_id: dataset.id } });
  }

  return (
    <>
      <ForEditors>
        <div className="columns">
          <div className="stack">
            <DropZone
              title="Drop inputs here to run them"
              hint={`${DATA_KINDS} One extra leading axis holds many samples. Labels give the accuracy.`}
              upload={runOn}
            />
          </div>
          <RunStored />
        </div>
      </ForEditors>
      <Card
        title="Runs"
        aside={
          <>
            {report.self_test_id && <ImportLog />}
            <RunSeeded />
          </>
        }
        flush
      >
        <Loaded query={runs} what="runs">
          {({ items, total }) => (
            <>
              {total > 0 ? (
                <Table
                  label="Runs"
                  columns={COLUMNS}
                  rows={items}
                  rowKey={(run) => run.id}
                  errorOf={(run) => run.error}
                />
              ) : (
                <p className="empty">This build has not been run.</p>
              )}
              <Pager total={total} />
            </>
          )}
        </Loaded>
      </Card>
      <ConfusionCard />
      <Card title="Arrays" aside="As the source model has them" flush>
        <Ports
          inputs={report.inputs.map((port) => port.source)}
          outputs={report.outputs.map((port) => port.source)}
        />
      </Card>
    </>
  );
}
