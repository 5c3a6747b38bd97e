import { useQueries, useQuery } from "@tanstack/react-query";
import { Hammer } from "lucide-react";
import { type BuildItem, deleteBuild, type Figures } from "../api/generated";
import { buildsQuery, figuresQuery, isActive } from "../api/queries";
import { BuildButton } from "../compare/BuildDialog";
import { BuildLink, figureColumns, RowControl } from "../compare/figures";
import { useModel } from "../models/context";
import { ForEditors } from "../projects/current";
import { usePage } from "../ui/address";
import { Card } from "../ui/Card";
import { date } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Empty } from "../ui/Messages";
import { Pager } from "../ui/Pager";
import { type Column, Table } from "../ui/Table";
import { optionTags } from "./describe";

type Row = Figures & { build: BuildItem };

const COLUMNS: Column<Row>[] = [
  {
    title: "Build",
    kind: "name",
    cell: (row) => (
      <>
        <BuildLink row={row} tags={optionTags(row.build)} />
        <small>{[row.label, date(row.build.created_at)].filter(Boolean).join(" · ")}</small>
      </>
    ),
  },
  ...figureColumns<Row>(),
  {
    title: "Actions",
    kind: "actions",
    cell: (row) => (
      <span className="row">
        <RowControl row={row} />
        {!isActive(row) && (
          <ForEditors>
            <Delete
              name={`this ${row.target} build`}
              warning="Its runs are deleted with it, for good."
              remove={() => deleteBuild({ path: { build_id: row.build_id } })}
            />
          </ForEditors>
        )}
      </span>
    ),
  },
];

export function BuildList() {
  const { model } = useModel();
  const query = useQuery(buildsQuery(model.id, usePage()));
  const builds = query.data?.items ?? [];
  const figures = useQueries({ queries: builds.map((build) => figuresQuery(build.id)) });
  const rows = builds.flatMap((build, index) =>
    figures[index]?.data ? [{ ...figures[index].data, build }] : [],
  );
  const bases = new Set(rows.flatMap((row) => row.basis ?? []));

  return (
    <Card
      title="Builds"
      aside={bases.size > 1 && "Newest first. Compare latencies only where their basis is the same."}
      flush
    >
      <Loaded query={query} what="builds">
        {({ total }) => (
          <>
            {total > 0 ? (
              <Table
                label="Builds"
                columns={COLUMNS}
                rows={rows}
                rowKey={(row) => row.build_id}
                errorOf={(row) => row.error}
              />
            ) : (
              <Empty icon={Hammer} title="This version has no builds">
                <ForEditors>
                  <BuildButton model={model} />
                </ForEditors>
              </Empty>
            )}
            <Pager total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
