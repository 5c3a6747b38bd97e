import type { CacheMisses, Dependence, LaunchInfo } from "../api/generated";
import { useBuild, useMeasurement } from "../builds/context";
import { NotFound } from "../shell/Lost";
import { Card } from "../ui/Card";
import { type Fact, Facts } from "../ui/Facts";
import { Figure, Figures } from "../ui/Figures";
import { bytes, count, duration, exact, label, percent, plural } from "../ui/format";
import { useSelectedStep } from "../ui/selection";
import { type Column, Name, Pick, Table } from "../ui/Table";

type Launch = LaunchInfo & { step: number };

const FEATURES = { svm: "Shared virtual memory", pipes: "Pipes", enqueue: "Device-side enqueue" };

const DEPENDENCE_COLUMNS: Column<Dependence>[] = [
  {
    title: "Producer, then consumer",
    kind: "name",
    cell: ({ producer, consumer }) => (
      <>
        <Name>{producer}</Name>
        <Name>{consumer}</Name>
      </>
    ),
  },
  { title: "Pattern", cell: (row) => row.pattern },
  { title: "Choice", kind: "wrap", cell: (row) => row.choice },
];

function Misses({ cache }: { cache: CacheMisses }) {
  const { misses, baseline_misses: baseline } = cache;
  const simulated = `in a simulated ${bytes(cache.cache_bytes)}`;
  const detail = baseline ? `${percent(misses / baseline)} of a kernel per layer, ${simulated}` : simulated;
  return <Figure label="Cache misses" basis={cache.basis} value={count(misses)} detail={detail} />;
}

/** What the opencl target launches, and how. */
export function BuildKernels() {
  const { report } = useBuild();
  const { measurement } = useMeasurement();
  const [selected, select] = useSelectedStep(report);
  if (!report.opencl) return <NotFound />;
  const { launches, dependences, cache, features, precision } = report.opencl;
  const run = measurement?.opencl;

  const columns: Column<Launch>[] = [
    { title: "Step", kind: "number", cell: (row) => row.step },
    {
      title: "Layer",
      kind: "name",
      cell: ({ step, kernel, family }) => (
        <>
          <Pick name={report.steps[step]!.name} onPick={() => select(step)} />
          <small>
            <code>{kernel}</code> {family}
          </small>
        </>
      ),
    },
    {
      title: "Schedule",
      kind: "wrap",
      cell: ({ schedule, tuned }) => (
        <small>
          {Object.entries(schedule)
            .filter(([, value]) => value > 1)
            .map(([name, value]) => `${name} ${value}`.replace(/[_ ]/g, "\u00a0"))
            .join(", ")}{" "}
          {tuned && <span className="tag">tuned</span>}
        </small>
      ),
    },
    {
      title: "Groups × items",
      kind: "number",
      cell: (row) => `${exact(row.work_groups)} × ${row.work_items}`,
    },
    {
      title: "Local",
      kind: "number",
      cell: (row) => bytes(row.local_bytes),
      sortBy: (row) => row.local_bytes,
    },
    { title: "Queue", kind: "number", cell: (row) => row.queue },
  ];
  // A run knows whether a feature that is used was native or lowered.
  const runtime = features.map(({ feature, used, reason }): Fact => {
    const mode = run?.features.find((each) => each.feature === feature)?.mode ?? (used ? "on" : "off");
    return [FEATURES[feature], `${label(mode)}. ${reason}`];
  });
  if (run) runtime.unshift(["Platform", `${run.platform}, driver ${run.driver}`]);

  return (
    <>
      <Figures>
        <Figure
          label="Launches"
          basis="counted"
          value={exact(launches.length)}
          detail={`of ${plural(new Set(launches.map((launch) => launch.kernel)).size, "kernel")}${precision === "float16" ? ", in float16" : ""}`}
        />
        {run && (
          <Figure
            label="In kernels"
            basis={measurement.basis}
            value={duration(run.kernel_ms)}
            detail={`of ${duration(measurement.latency_ms)} per inference`}
          />
        )}
        {cache && <Misses cache={cache} />}
      </Figures>
      {runtime.length > 0 && (
        <Card title="Runtime">
          <Facts facts={runtime} />
        </Card>
      )}
      <Card title="Launches" flush>
        <Table
          label="Launches"
          columns={columns}
          rows={launches.map((launch, step) => ({ ...launch, step }))}
          rowKey={(row) => row.step}
          isSelected={(row) => row.step === selected}
        />
      </Card>
      {dependences.length > 0 && (
        <Card title="Dependent kernels" flush>
          <Table
            label="Dependent kernels"
            columns={DEPENDENCE_COLUMNS}
            rows={dependences}
            rowKey={(row) => dependences.indexOf(row)}
          />
        </Card>
      )}
    </>
  );
}
