import type {
  AccuracyComparison,
  LayerError,
  QuantisationReport,
  RaisedLayer,
  ScoreComparison,
} from "../api/generated";
import { showScore } from "../data/metrics";
import { NotFound } from "../shell/Lost";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { type Fact, Facts } from "../ui/Facts";
import { Figure, Figures } from "../ui/Figures";
import { count, decibels, exact, label, most, percent, plural } from "../ui/format";
import { Notes } from "../ui/Messages";
import { findNode, useSelectedNode } from "../ui/selection";
import { Bar } from "../ui/Share";
import { Operator } from "../ui/Swatch";
import { type Column, Pick, Table } from "../ui/Table";
import { useBuild } from "../builds/context";
import { ConfusionCard } from "./Confusion";

const NO_LABELS = "Accuracy was not compared. That needs labels that suit the model in the calibration data.";

type Row = LayerError & { rank: number };

function noiseColumn(title: string, key: "snr_db" | "cumulative_snr_db"): Column<Row> {
  return {
    title,
    kind: "number",
    cell: (row) => decibels(row[key]),
    sortBy: (row) => row[key] ?? Number.MAX_VALUE,
  };
}

const noise = ({ snr_db }: LayerError) => 10 ** (-(snr_db ?? Infinity) / 20);

const columnsOf = (select: (name: string) => void, noisiest: number): Column<Row>[] => [
  { title: "Rank", kind: "number", cell: (row) => row.rank, sortBy: (row) => row.rank },
  { title: "Layer", kind: "name", cell: (row) => <Pick name={row.name} onPick={() => select(row.name)} /> },
  { title: "Operator", cell: (row) => <Operator op={row.op} /> },
  { title: "Noise", cell: (row) => <Bar fraction={noise(row) / noisiest} hue="amber" /> },
  noiseColumn("Signal to noise", "snr_db"),
  noiseColumn("With earlier layers", "cumulative_snr_db"),
  {
    title: "Saturation",
    kind: "number",
    cell: (row) => percent(row.saturation),
    sortBy: (row) => row.saturation,
  },
];

const raisedColumns = (select: (name: string) => void): Column<RaisedLayer & { index: number }>[] => [
  { title: "Layer", kind: "name", cell: (row) => <Pick name={row.name} onPick={() => select(row.name)} /> },
  { title: "Operator", cell: (row) => <Operator op={row.op} /> },
  { title: "Precision", cell: (row) => row.dtype },
  { title: "MACs", kind: "number", cell: (row) => count(row.macs), sortBy: (row) => row.macs },
];

export function BuildQuantisation() {
  const { quantisation, graph } = useBuild().report;
  const [selected, select] = useSelectedNode(graph);
  if (!quantisation) return <NotFound />;
  const { accuracy, score, basis, dtype, layers, int8_macs, float_macs, calibration_samples } = quantisation;
  const raised = quantisation.raised ?? [];
  const pick = (name: string) => select(findNode(graph, name));
  return (
    <>
      <Figures>
        {accuracy && <Accuracy accuracy={accuracy} dtype={dtype} />}
        {score && <Scores score={score} dtype={dtype} />}
        <Figure
          label={`MACs in ${dtype === "mixed" ? "integers" : dtype}`}
          basis={basis}
          value={percent(int8_macs / (int8_macs + float_macs || 1))}
          detail={float_macs > 0 ? `${count(float_macs)} stay float` : "none stay float"}
        />
        <Figure label="Calibration" basis={basis} value={exact(calibration_samples)} detail="samples" />
      </Figures>
      <Notes notes={accuracy || score ? [] : [NO_LABELS]} />
      {raised.length > 0 && (
        <Card
          title="Layers with more precision"
          aside="Where int8 cost the output most, for their time"
          flush
        >
          <Table
            label="Layers with more precision"
            columns={raisedColumns(pick)}
            isSelected={(row) => row.name === selected?.name}
            rows={raised.map((layer, index) => ({ ...layer, index }))}
            rowKey={(row) => row.index}
            firstRows={5}
          />
        </Card>
      )}
      <Card
        title="Layers by error"
        aside={
          <>
            The noisiest first: fewer decibels mean more error. <Basis of={basis} />
          </>
        }
        flush
      >
        <Table
          label="Layers by error"
          columns={columnsOf(pick, most(layers.map(noise)) || 1)}
          isSelected={(row) => row.name === selected?.name}
          rows={layers.map((layer, index) => ({ ...layer, rank: index + 1 }))}
          rowKey={(row) => row.rank}
          firstRows={10}
        />
      </Card>
      <ConfusionCard />
      <Card title="Outputs and method">
        <Facts facts={factsOf(quantisation)} />
      </Card>
    </>
  );
}

function Accuracy({ accuracy, dtype }: { accuracy: AccuracyComparison; dtype: string }) {
  const { float_accuracy, int8_accuracy, agreement, samples, basis } = accuracy;
  const points = 100 * (int8_accuracy - float_accuracy);
  const change = points
    ? `${Math.abs(points).toFixed(1)} points ${points < 0 ? "below" : "above"} float`
    : "the same as float";
  return (
    <>
      <Figure
        label="Float accuracy"
        basis={basis}
        value={percent(float_accuracy)}
        detail={`top-1 on ${plural(samples, "sample")}`}
      />
      <Figure
        label={`${label(dtype)} accuracy`}
        basis={basis}
        value={percent(int8_accuracy)}
        detail={change}
      />
      <Figure label="Agreement" basis={basis} value={percent(agreement)} detail="both give the same class" />
    </>
  );
}

function Scores({ score, dtype }: { score: ScoreComparison; dtype: string }) {
  const sides = [
    ["Float", score.float_score],
    [label(dtype), score.quantised_score],
  ] as const;
  return sides.map(([name, each]) => (
    <Figure key={name} label={name} basis={each.basis} value={showScore(each)} detail={each.title} />
  ));
}

function factsOf({ outputs, kept_float, chosen_float, method, accuracy, score }: QuantisationReport): Fact[] {
  const facts: [string, string][] = [
    ...outputs.map(({ name, snr_db }): [string, string] => [`Signal to noise of ${name}`, decibels(snr_db)]),
    ["Kept float, as asked", kept_float.join(", ")],
    ["Kept float for accuracy", chosen_float.join(", ")],
    ["Errors", method],
    ["Accuracy", (accuracy ?? score)?.method ?? ""],
  ];
  return facts.filter(([, value]) => value);
}
