import { CircleCheck, CircleHelp, CircleX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import type { Figures, Finding } from "../api/generated";
import { FarTag } from "../builds/FarTag";
import { leadingCounter } from "../builds/describe";
import { showScore } from "../data/metrics";
import { withVersion } from "../hardware/machines";
import { describePins, OTHER_SHAPES } from "../models/pins";
import { deviceHue } from "../targets/devices";
import { Basis } from "../ui/Basis";
import { count, duration, label, percent, plural } from "../ui/format";
import { JobControl, JobStatus } from "../ui/Jobs";
import { useSelectionSearch } from "../ui/selection";
import { Swatch } from "../ui/Swatch";
import type { Column } from "../ui/Table";
import { type FindingsOf, type Limit, LIMITS, type Measured } from "./budget";

const NOTHING = <span className="muted">–</span>;

/** A build of other shapes than its model's is named with its own. */
const tagsOf = ({
  hardware,
  machine_version,
  quantize,
  weights,
  threads,
  tuned,
  current,
  import_options,
  device,
}: Figures) =>
  [
    hardware && withVersion(hardware, machine_version),
    quantize,
    weights && `${weights} weights`,
    threads > 1 && plural(threads, "thread"),
    tuned && "tuned",
    ...(current ? [] : describePins(import_options)),
    device && `on ${device}`,
  ].filter(Boolean);

export const rowName = (row: Figures) => [row.target, ...tagsOf(row)].join(" ");

export function BuildLink({ row, tags }: { row: Figures; tags?: string[] }) {
  return (
    <Link className="title-link" to={`/builds/${row.build_id}${useSelectionSearch()}`}>
      <Swatch hue={deviceHue(row.target)}>{row.target}</Swatch>{" "}
      <span className="muted">{(tags ?? tagsOf(row)).join(" · ")}</span>
      <FarTag fidelity={row.fidelity} />
      {!row.current && (
        <>
          {" "}
          <span className="tag">{OTHER_SHAPES}</span>
        </>
      )}
    </Link>
  );
}

/** Until a row has its sizes, its build is the job that it waits for. */
export function RowControl({ row }: { row: Figures }) {
  if (row.ram_bytes === null || !row.run_id) return <JobControl id={row.build_id} job={row} />;
  return <JobControl id={row.run_id} job={{ status: row.status, stage: row.stage }} />;
}

/** A search's rows have no job of their own, and share their data. */
type Shown = Measured & Partial<Pick<Figures, "status" | "stage" | "accuracy_data" | "estimated_ms">>;

interface ValueProps {
  limit: Limit;
  row: Shown;
  findings: Finding[];
}

const isOver = ({ passed, value }: Finding) => !passed && value !== null;

function Value({ limit, row, findings }: ValueProps) {
  const value = limit.of(row);
  const score = limit.key === "accuracy" ? row.score : null;
  if (!score && value === null) return NOTHING;
  const isMissed = findings.some((finding) => finding.check === limit.key && isOver(finding));
  const source = limit.key === "accuracy" ? [score?.metric, row.accuracy_data].filter(Boolean) : [];
  return (
    <>
      <span className={isMissed ? "bad" : undefined}>{score ? showScore(score) : limit.show(value!)}</span>
      {source.length > 0 && (
        <small className="data-name" title={[score?.title, row.accuracy_data].filter(Boolean).join(" on ")}>
          {source.join(" · ")}
        </small>
      )}
    </>
  );
}

function Latency({ row, findings }: Omit<ValueProps, "limit">) {
  const { status = "succeeded", stage = "" } = row;
  if (status !== "succeeded") return <JobStatus job={{ status, stage }} />;
  if (row.basis === null) return <span className="muted">Not run</span>;
  const counter = leadingCounter(row.counters).map(([name, value]) => `${count(value)} ${name}, counted`);
  return (
    <span title={counter.join()}>
      <strong>
        <Value limit={LIMITS[0]!} row={row} findings={findings} />
      </strong>{" "}
      <Basis of={row.basis} />
      {typeof row.estimated_ms === "number" && (
        <small className="data-name">
          {duration(row.estimated_ms)} <Basis of="estimated" />
        </small>
      )}
    </span>
  );
}

/** None is sortable: a measured time and an estimated one cannot be ranked together. */
export function figureColumns<Row extends Shown>(findingsOf: FindingsOf<Row> = () => []): Column<Row>[] {
  const counted = (title: string, cell: (row: Row) => ReactNode): Column<Row> => ({
    title,
    kind: "number",
    badge: <Basis of="counted" />,
    cell,
  });
  return [
    { title: "Latency", kind: "number", cell: (row) => <Latency row={row} findings={findingsOf(row)} /> },
    ...LIMITS.slice(1).map((limit) =>
      counted(limit.title, (row) => <Value limit={limit} row={row} findings={findingsOf(row)} />),
    ),
    counted("Off the CPU", (row) => (row.offloaded === null ? NOTHING : percent(row.offloaded))),
  ];
}

const named = (checks: string[]) => checks.map((check) => (check === "ram" ? "RAM" : check)).join(", ");

/** The server's findings on one row, in a few words. `unread` are the limits that it did not understand. */
export function Verdict({ findings, unread = [] }: { findings: Finding[]; unread?: string[] }) {
  const title = findings.map(({ check, message }) => `${label(check)}: ${message}`).join("\n");
  const failed = findings.filter(({ passed }) => !passed);
  const missed = failed.filter(isOver).map(({ check }) => check);
  if (unread.length > 0) {
    return (
      <span className="status">
        <CircleHelp aria-hidden /> Not judged: {named(unread)} not understood
      </span>
    );
  }
  if (missed.length > 0) {
    return (
      <span className="status failed" title={title}>
        <CircleX aria-hidden /> Misses {named(missed)}
      </span>
    );
  }
  if (failed.length > 0) {
    return (
      <span className="status" title={title}>
        <CircleHelp aria-hidden /> No {named(failed.map(({ check }) => check))} figure
      </span>
    );
  }
  return (
    findings.length > 0 && (
      <span className="status succeeded" title={title}>
        <CircleCheck aria-hidden />{" "}
        {findings.some(({ basis }) => basis === "estimated") ? "Meets, by estimate" : "Meets"}
      </span>
    )
  );
}
