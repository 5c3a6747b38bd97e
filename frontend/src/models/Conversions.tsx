import { useQuery } from "@tanstack/react-query";
import { type ConversionItem, createConversion, deleteConversion, type ModelItem } from "../api/generated";
import { conversionsQuery, isActive } from "../api/queries";
import { ForEditors } from "../projects/current";
import { Action, Save } from "../ui/Actions";
import { Card } from "../ui/Card";
import { Delete } from "../ui/Manage";
import { bytes } from "../ui/format";
import { JobControl, JobStatus } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { type Column, Table } from "../ui/Table";
import { describePins } from "./pins";

const FORMATS: ConversionItem["format"][] = ["onnx", "nnef", "nnl"];

function Actions({ conversion }: { conversion: ConversionItem }) {
  const path = { conversion_id: conversion.id };
  if (isActive(conversion)) return <JobControl id={conversion.id} job={conversion} />;
  return (
    <span className="row">
      {conversion.summary && <Save path={`/conversions/${conversion.id}/file`}>Download</Save>}
      <ForEditors>
        <Delete
          name={`this ${conversion.format.toUpperCase()} copy`}
          warning="The model itself stays."
          remove={() => deleteConversion({ path })}
        />
      </ForEditors>
    </span>
  );
}

const COLUMNS: Column<ConversionItem>[] = [
  {
    title: "File",
    kind: "name",
    cell: ({ summary, format, options }) => (
      <>
        <strong>{summary?.filename ?? format.toUpperCase()}</strong> {describePins(options).join(" · ")}
        {summary?.notes.map((note, index) => (
          <small key={index}>{note}</small>
        ))}
      </>
    ),
  },
  {
    title: "Size",
    cell: (conversion) =>
      conversion.summary ? bytes(conversion.summary.size_bytes) : <JobStatus job={conversion} />,
  },
  { title: "Actions", kind: "actions", cell: (conversion) => <Actions conversion={conversion} /> },
];

export function Conversions({ model }: { model: ModelItem }) {
  const query = useQuery(conversionsQuery(model.id));
  const buttons = FORMATS.map((format) => (
    <Action
      key={format}
      className="small"
      action={() => createConversion({ path: { model_id: model.id }, body: { format } })}
    >
      {format.toUpperCase()}
    </Action>
  ));
  return (
    <Card title="Convert to" aside={<ForEditors>{buttons}</ForEditors>} flush>
      <Loaded query={query} what="conversions">
        {({ items }) =>
          items.length > 0 ? (
            <Table
              label="Conversions"
              columns={COLUMNS}
              rows={items}
              rowKey={({ id }) => id}
              errorOf={({ error }) => error}
            />
          ) : (
            <p className="card-body muted">
              Write this model for another runtime, or as NNL source to read and edit.
            </p>
          )
        }
      </Loaded>
    </Card>
  );
}
