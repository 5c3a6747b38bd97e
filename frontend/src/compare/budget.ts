import type { Figures, Finding, LimitsOutput } from "../api/generated";
import { cosine } from "../data/metrics";
import { bytes, duration, percent } from "../ui/format";

/** What a comparison's row and a search's row both have. */
export type Measured = Pick<
  Figures,
  | "target"
  | "latency_ms"
  | "basis"
  | "counters"
  | "ram_bytes"
  | "flash_bytes"
  | "accuracy"
  | "score"
  | "offloaded"
>;

/** One thing that a budget can limit. The server reads the limit, and judges. */
export interface Limit {
  key: "latency" | "ram" | "flash" | "accuracy";
  title: string;
  example: string;
  of: (row: Measured) => number | null;
  /** `row` is one that has such a figure, and tells its metric. */
  show: (value: number, row?: Measured) => string;
}

export const LIMITS: Limit[] = [
  { key: "latency", title: "Latency", example: "5 ms", of: (row) => row.latency_ms, show: duration },
  { key: "ram", title: "RAM", example: "64K", of: (row) => row.ram_bytes, show: bytes },
  { key: "flash", title: "Flash", example: "1M", of: (row) => row.flash_bytes, show: bytes },
  {
    key: "accuracy",
    title: "Accuracy",
    example: "90%",
    // It is shown as a share, which an error is not.
    of: ({ score, accuracy }) => (score ? (score.higher_is_better ? score.value : null) : accuracy),
    show: (value, row) => (row?.score?.metric === "cosine" ? cosine(value) : percent(value)),
  },
];

export type FindingsOf<Row> = (row: Row) => Finding[];

/** The limit on time, if it is in milliseconds. */
export const allowedTime = ({ latency }: LimitsOutput) =>
  (typeof latency === "number" ? latency : latency?.ms) ?? undefined;

/** A saved limit as one would type it, with nothing rounded. */
export function limitText(limits: LimitsOutput, key: Limit["key"]): string {
  const { latency, accuracy, metric } = limits;
  if (key === "latency") {
    if (latency === null || latency === undefined) return "";
    if (typeof latency === "number") return `${latency} ms`;
    const [unit, amount] = Object.entries(latency).find(([, value]) => typeof value === "number")!;
    return `${amount} ${unit} on ${latency.hardware}, ${latency.basis}`;
  }
  if (key === "accuracy") {
    if (accuracy === null || accuracy === undefined) return "";
    return metric ? String(accuracy) : `${Number((100 * accuracy).toPrecision(12))}%`;
  }
  const size = limits[key];
  return !size ? "" : size % 1024 ? String(size) : size % 2 ** 20 ? `${size / 1024}K` : `${size / 2 ** 20}M`;
}
