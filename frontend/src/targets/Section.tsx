import type { Report, ScoredRunReport } from "../api/generated";
import type { Values } from "../options/schema";
import { Basis, type BasisName } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { label, showValue } from "../ui/format";
import { type Column, Table } from "../ui/Table";

/** These targets' sections have views that were made for them. */
const WITH_OWN_VIEWS = ["nnapi", "opencl", "tta"];

const isTable = (value: unknown): value is Values[] =>
  Array.isArray(value) &&
  value.length > 0 &&
  value.every((row: object | null) => row?.constructor === Object);

function columnsOf(first: Values): Column<Values>[] {
  return Object.entries(first).map(([key, value]) => ({
    title: label(key),
    kind: typeof value === "number" ? "number" : "wrap",
    cell: (row) => showValue(row[key], key),
  }));
}

/** Any other target's section of a report: lists of records as tables, and the rest as facts. */
export function Section({ title, of }: { title: string; of: Report | ScoredRunReport }) {
  const section = (of as Values)[of.target] as Values | null | undefined;
  if (!section || WITH_OWN_VIEWS.includes(of.target)) return null;
  const { basis, ...fields } = section;
  const facts = Object.entries(fields).filter(([, value]) => !isTable(value));
  const aside = typeof basis === "string" && <Basis of={basis as BasisName} />;
  return (
    <>
      {facts.length > 0 && (
        <Card title={`${title} on ${of.target}`} aside={aside}>
          <Facts facts={facts.map(([key, value]) => [label(key), showValue(value, key)])} />
        </Card>
      )}
      {Object.entries(fields).map(
        ([key, rows]) =>
          isTable(rows) && (
            <Card key={key} title={`${label(key)} on ${of.target}`} aside={aside} flush>
              <Table
                label={label(key)}
                columns={columnsOf(rows[0]!)}
                rows={rows}
                rowKey={(row) => rows.indexOf(row)}
              />
            </Card>
          ),
      )}
    </>
  );
}
