import type { NnapiReport, RequantisedLayer } from "../api/generated";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { bytes, decibels, digits, exact, percent } from "../ui/format";
import { type Column, Name, Table } from "../ui/Table";

const COLUMNS: Column<RequantisedLayer>[] = [
  { title: "Layer", kind: "name", cell: (layer) => <Name>{layer.name}</Name> },
  { title: "Signal to noise of weights", kind: "number", cell: (layer) => decibels(layer.weight_snr_db) },
  {
    title: "Most steps off",
    kind: "number",
    cell: (layer) => layer.max_steps,
    sortBy: (layer) => layer.max_steps,
  },
  {
    title: "Mean",
    kind: "number",
    cell: (layer) => digits(layer.mean_steps),
    sortBy: (layer) => layer.mean_steps,
  },
];

/** What an nnapi bundle asks of the driver, and what requantising has cost. */
export function NnapiModel({ nnapi }: { nnapi: NnapiReport }) {
  const { operations, requantised, output_losses } = nnapi;
  const losses = output_losses.map(
    ({ name, share_of_range }) => `${name} moves by up to ${percent(share_of_range)} of its range.`,
  );
  return (
    <>
      {Object.keys(operations).length > 0 && (
        <Card
          title={`Operations at API level ${nnapi.api_level}`}
          aside={`${bytes(nnapi.shared_bytes)} of weights in shared memory`}
        >
          <ul className="legend">
            {Object.entries(operations).map(([name, count]) => (
              <li key={name}>
                <code>{name}</code> × {exact(count)}
              </li>
            ))}
          </ul>
        </Card>
      )}
      {requantised.length > 0 && (
        <Card
          title="Requantised layers"
          aside={
            <>
              {losses.join(" ")} <Basis of={nnapi.loss_basis} />
            </>
          }
          flush
        >
          <Table
            label="Requantised layers"
            columns={COLUMNS}
            rows={requantised}
            rowKey={(layer) => requantised.indexOf(layer)}
          />
        </Card>
      )}
    </>
  );
}
