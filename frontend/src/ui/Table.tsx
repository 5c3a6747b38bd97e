import { ArrowDown, ArrowUp } from "lucide-react";
import { Fragment, type ReactNode, use, useState } from "react";
import { exact } from "./format";
import { ShortNames } from "./shortNames";

const PAGE_ROWS = 100;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** Makes the column sortable. Leave it out where the rows' figures differ in basis. */
  sortBy?: (row: Row) => number;
  /** A `name` column is wide and cuts long text; `wrap` breaks it; `actions` hides its title. */
  kind?: "number" | "name" | "wrap" | "actions";
  badge?: ReactNode;
}

interface Order {
  title: string;
  descending: boolean;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  rowKey: (row: Row) => string | number;
  initialOrder?: Order;
  /** How many rows show at first. */
  firstRows?: number;
  /** A message to show whole, under its row. */
  errorOf?: (row: Row) => string | null;
  /** A remark under its row, if it has no error. */
  noteOf?: (row: Row) => string | null;
  /** A heading over each run of rows for which it is the same. */
  groupOf?: (row: Row) => string;
  /** Marks the rows of the selected node. They are listed even if they lie past the rows shown. */
  isSelected?: (row: Row) => boolean;
}

/** A sortable table that shows a long list a page at a time. */
export function Table<Row>(props: TableProps<Row>) {
  const { label, columns, rows, rowKey, initialOrder, errorOf, noteOf, groupOf, isSelected } = props;
  const [order, setOrder] = useState(initialOrder);
  const [limit, setLimit] = useState(props.firstRows ?? PAGE_ROWS);
  const sortBy = columns.find((column) => column.title === order?.title)?.sortBy;
  const sign = order?.descending ? -1 : 1;
  const sorted = sortBy ? rows.toSorted((a, b) => sign * (sortBy(a) - sortBy(b))) : rows;
  const shown = sorted.filter((row, place) => place < limit || isSelected?.(row));

  return (
    <div className="table" role="group" aria-label={`${label}, scrollable`} tabIndex={0}>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} column={column} order={order} onOrder={setOrder} />
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row, place) => (
            <Fragment key={rowKey(row)}>
              {groupOf && (place === 0 || groupOf(row) !== groupOf(shown[place - 1]!)) && (
                <tr className="row-group">
                  <td colSpan={columns.length}>{groupOf(row)}</td>
                </tr>
              )}
              <tr aria-current={isSelected?.(row) || undefined}>
                {columns.map((column) => (
                  <td key={column.title} className={column.kind}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
              {(errorOf?.(row) ?? noteOf?.(row)) && (
                <tr className={errorOf?.(row) ? "row-note row-error" : "row-note"}>
                  <td colSpan={columns.length}>
                    <p className="verbatim">{errorOf?.(row) ?? noteOf?.(row)}</p>
                  </td>
                </tr>
              )}
            </Fragment>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <footer>
          {exact(limit)} of {exact(rows.length)} rows
          <button className="small" onClick={() => setLimit(Math.max(PAGE_ROWS, 2 * limit))}>
            Show more
          </button>
        </footer>
      )}
    </div>
  );
}

interface HeadingProps<Row> {
  column: Column<Row>;
  order: Order | undefined;
  onOrder: (order: Order) => void;
}

function Heading<Row>({ column, order, onOrder }: HeadingProps<Row>) {
  const { title, kind, badge, sortBy } = column;
  const active = order?.title === title;
  const descending = active && order.descending;
  const direction = descending ? "descending" : "ascending";
  const Arrow = descending ? ArrowDown : ArrowUp;
  return (
    <th scope="col" className={kind} aria-sort={active ? direction : undefined}>
      {sortBy ? (
        <button className="plain" onClick={() => onOrder({ title, descending: !descending })}>
          {active && <Arrow aria-hidden />}
          {title}
        </button>
      ) : (
        <span className={kind === "actions" ? "visually-hidden" : undefined}>{title}</span>
      )}{" "}
      {badge}
    </th>
  );
}

/** A name from a model, cut at its start when it is long: exporters put what differs at the end. */
export function Name({ children }: { children: string }) {
  const shorten = use(ShortNames);
  return (
    <span className="cut-start" title={children}>
      <bdi>{shorten(children)}</bdi>
    </span>
  );
}

/** A name that selects its node. */
export function Pick({ name, onPick }: { name: string; onPick: () => void }) {
  return (
    <button className="plain pick" onClick={onPick}>
      <Name>{name}</Name>
    </button>
  );
}
