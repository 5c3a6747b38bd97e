import { useMemo, useState } from "react";
import { Chart } from "../charts/Chart";
import { type Plan, relativeTime, tradeOff } from "./tradeOffCurve";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { bytes, exact, plural } from "../ui/format";
import { type Column, Table } from "../ui/Table";
import { useTheme } from "../ui/theme";
import { useBuild } from "../builds/context";
import { Rebuild, useCanRebuild, useRebuild } from "../builds/Rebuild";
import { FormDialog } from "../ui/FormDialog";

/** The plans that other RAM budgets would give. A baseline build lists none. */
export function TradeOff() {
  return useBuild().report.trade_off.length > 1 && <Plans />;
}

function Plans() {
  const { build, report } = useBuild();
  const theme = useTheme();
  const onChip = build.summary!.ram_bytes! - report.memory.arena_bytes;
  const plans = useMemo(
    () => report.trade_off.map((point): Plan => ({ ...point, ram_bytes: point.arena_bytes + onChip })),
    [report, onChip],
  );
  const points = useMemo(() => plans.toSorted((a, b) => a.arena_bytes - b.arena_bytes), [plans]);
  const option = useMemo(() => tradeOff(points, theme), [points, theme]);
  const [picked, setPicked] = useState<Plan>();
  const canRebuild = useCanRebuild(build.id);
  const rebuild = useRebuild(build.id);

  const columns: Column<Plan>[] = [
    { title: "RAM", kind: "number", cell: (plan) => bytes(plan.ram_bytes) },
    {
      title: "Bytes",
      kind: "number",
      badge: <Basis of={report.memory.basis} />,
      cell: (plan) => exact(plan.ram_bytes),
    },
    {
      title: "Time",
      kind: "number",
      badge: <Basis of={plans[0]!.time_basis} />,
      cell: (plan) => relativeTime(plan.relative_time),
    },
    {
      title: "Actions",
      kind: "actions",
      cell: (plan) =>
        plan.chosen ? (
          <strong>This build</strong>
        ) : (
          <Rebuild buildId={build.id} changes={{ ram: plan.ram_bytes }} className="small">
            Build
          </Rebuild>
        ),
    },
  ];
  return (
    <Card
      title="RAM against time"
      aside="Time is relative to the fastest plan. Pick a point to build it."
      flush
    >
      <div className="halves">
        <Chart
          option={option}
          height={Math.max(260, 39 * plans.length)}
          label="RAM against time, listed beside"
          onPick={(index) => setPicked(points[index])}
        />
        <Table label="Plans" columns={columns} rows={plans} rowKey={(plan) => plans.indexOf(plan)} />
      </div>
      {picked && !picked.chosen && canRebuild && (
        <FormDialog
          title={`Build the plan of ${bytes(picked.ram_bytes)}?`}
          verb="Build and run"
          submit={() => rebuild({ ram: picked.ram_bytes })}
          onClose={() => setPicked(undefined)}
        >
          <p>
            It needs {plural(picked.ram_bytes, "byte")} of RAM. Its time is {picked.time_basis} at{" "}
            {relativeTime(picked.relative_time)} that of the fastest plan.
          </p>
        </FormDialog>
      )}
    </Card>
  );
}
