import type { RangeInfo, Report, TimeAtSize } from "../api/generated";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { duration, exact, percent } from "../ui/format";
import { type Column, Table } from "../ui/Table";

/** A card for each dimension that has a range. A sum of others has no times of its own. */
export function TimeAgainstSize({ report }: { report: Report }) {
  const ranges = report.ranges.filter((range) => range.times.length > 0);
  return ranges.map((range) => <RangeCard key={range.name} range={range} hasOthers={ranges.length > 1} />);
}

function RangeCard({ range, hasOthers }: { range: RangeInfo; hasOthers: boolean }) {
  const most = Math.max(...range.times.map((point) => point.cycles), 1);
  const columns: Column<TimeAtSize>[] = [
    { title: "Size", kind: "number", cell: (point) => exact(point.size) },
    {
      title: "Time",
      kind: "number",
      badge: <Basis of={range.time_basis} />,
      cell: (point) =>
        point.latency_ms === null ? `${exact(point.cycles)} cycles` : duration(point.latency_ms),
    },
    { title: "Of the longest", kind: "number", cell: (point) => percent(point.cycles / most) },
  ];
  const sizes = `${exact(range.low)} to ${exact(range.high)}`;
  return (
    <Card
      title={`Time against ${range.name}`}
      aside={hasOthers ? `${sizes}, with the other ranges at their least` : sizes}
      flush
    >
      <Table
        label={`Time against ${range.name}`}
        columns={columns}
        rows={range.times}
        rowKey={(point) => point.size}
      />
    </Card>
  );
}
