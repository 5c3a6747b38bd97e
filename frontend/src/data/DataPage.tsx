import { useQuery } from "@tanstack/react-query";
import { Database, Upload } from "lucide-react";
import { changeDataset, type DatasetItem, deleteDataset } from "../api/generated";
import { datasetsQuery } from "../api/queries";
import { ForEditors, useProject } from "../projects/current";
import { PageTitle } from "../shell/PageHeader";
import { useParameter } from "../ui/address";
import { day } from "../ui/format";
import { JobStatus } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Delete, Rename } from "../ui/Manage";
import { Empty } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { type Column, Table } from "../ui/Table";
import { DATA_KINDS, describeData, UploadData } from "./DataPicker";
import { DeletionWarning } from "./deletion";
import { describeReading, readingOf } from "./reading";

const COLUMNS: Column<DatasetItem>[] = [
  {
    title: "Name",
    kind: "name",
    cell: (dataset) => (
      <>
        <strong>{dataset.title}</strong>
        <small>{describeData(dataset)}</small>
      </>
    ),
  },
  {
    title: "Status",
    cell: (job) => <JobStatus job={job} text={job.status === "succeeded" ? "Ready" : undefined} />,
  },
  { title: "Read with", kind: "wrap", cell: ({ options }) => describeReading(readingOf(options)) },
  { title: "Added", cell: (dataset) => <span className="muted">{day(dataset.created_at)}</span> },
  {
    title: "Actions",
    kind: "actions",
    cell: ({ id: dataset_id, title }) => (
      <ForEditors>
        <span className="row">
          <Rename
            name={title}
            current={title}
            rename={(to) => changeDataset({ path: { dataset_id }, body: { title: to } })}
          />
          <Delete
            name={title}
            warning={<DeletionWarning datasetId={dataset_id} />}
            remove={() => deleteDataset({ path: { dataset_id } })}
          />
        </span>
      </ForEditors>
    ),
  },
];

export function DataPage() {
  const query = useQuery(datasetsQuery(useProject().id));
  const [found] = useParameter("dataset");
  return (
    <>
      <PageTitle
        title="Data"
        about="Samples to calibrate quantisation and count accuracy, for every model of the project."
      >
        <ForEditors>
          <Opener className="primary" dialog={(close) => <UploadData onClose={close} />}>
            <Upload aria-hidden /> Upload a data set
          </Opener>
        </ForEditors>
      </PageTitle>
      <Loaded query={query} what="data sets">
        {({ items }) => (
          <div className="card">
            {items.length > 0 ? (
              <Table
                label="Data sets"
                columns={COLUMNS}
                rows={items}
                rowKey={({ id }) => id}
                isSelected={({ id }) => id === found}
                errorOf={({ error }) => error}
              />
            ) : (
              <Empty icon={Database} title="No data sets yet">
                <p>{DATA_KINDS}</p>
              </Empty>
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}
