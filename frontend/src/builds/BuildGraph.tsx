import { useMemo } from "react";
import { Link } from "react-router";
import type { NodeInfo } from "../api/generated";
import { untimedSteps } from "../benchmarks/times";
import { StagedGraph } from "../graph/StagedGraph";
import { Basis } from "../ui/Basis";
import type { Fact } from "../ui/Facts";
import { decibels, duration, sum } from "../ui/format";
import { outermost } from "../ui/nodes";
import { useSelectionSearch } from "../ui/selection";
import { buildColourings, devicesByNode, errorsByNode, stepsByNode } from "./colourings";
import { useBuild, useFigures, useMeasurement } from "./context";

export function BuildGraph() {
  const { build, report } = useBuild();
  const { measurement } = useMeasurement();
  const current = useFigures().data?.current;
  const search = useSelectionSearch();
  const colourings = useMemo(() => buildColourings(report, measurement), [report, measurement]);
  const [stepsOf, devices, errors] = useMemo(
    () => [stepsByNode(report), devicesByNode(report), errorsByNode(report)] as const,
    [report],
  );

  function factsOf(node: NodeInfo): Fact[] {
    const { id } = outermost(report.graph, node);
    const indices = stepsOf.get(id) ?? [];
    const step = report.steps[indices[0] ?? -1];
    const error = errors.get(node);
    const placed = report.placement?.nodes[id];
    const time = step && measurement && !untimedSteps(report, measurement).has(indices[0]!) && (
      <>
        {duration(sum(indices.map((index) => measurement.steps[index]?.latency_ms ?? 0)))}{" "}
        <Basis of={measurement.basis} />
      </>
    );
    const links = step && (
      <span className="row">
        <Link to={`../source${search}`}>Source</Link>
        <Link to={`../memory${search}`}>Memory</Link>
        <Link to={`../benchmarks${search}`}>Benchmarks</Link>
      </span>
    );
    const facts: Fact[] = [
      ["Device", devices.get(id)],
      ["Why", placed?.kind !== "offloaded" && placed?.reason],
      ["Step", indices.join(", ")],
      ["Kernel", step?.kernel],
      ["Step time", time],
      ["Signal to noise", error && decibels(error.snr_db)],
      ["Note", step?.reason],
      ["See in", links],
    ];
    return facts.filter(([, value]) => Boolean(value));
  }

  return (
    <StagedGraph
      modelId={build.model_id}
      built={report.graph}
      otherShapes={current === false}
      colourings={colourings}
      factsOf={factsOf}
    />
  );
}
