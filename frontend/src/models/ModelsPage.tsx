import { useQuery } from "@tanstack/react-query";
import { ArrowRight, Box, SearchX } from "lucide-react";
import { useState } from "react";
import { Link, useNavigate } from "react-router";
import {
  addExample,
  changeModel,
  deleteModel,
  type ModelItem,
  search as searchAll,
  uploadModel,
} from "../api/generated";
import { examplesQuery, modelsQuery } from "../api/queries";
import { sending } from "../api/upload";
import { ForEditors, useProject } from "../projects/current";
import { PageTitle } from "../shell/PageHeader";
import { Action } from "../ui/Actions";
import { useChangeAddress, usePage, useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { DropZone } from "../ui/DropZone";
import { SearchField } from "../ui/Fields";
import { bytes, plural } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Delete, Rename } from "../ui/Manage";
import { Empty } from "../ui/Messages";
import { Pager } from "../ui/Pager";
import { type Column, Table } from "../ui/Table";
import { useSettled } from "../ui/useSettled";
import { MODEL_COLUMNS, MODEL_KINDS } from "./columns";
import { formatName } from "./formats";

const COLUMNS: Column<ModelItem>[] = [
  {
    title: "Name",
    kind: "name",
    cell: ({ id, title, summary, version, size_bytes }) => (
      <>
        <Link className="title-link" to={`/models/${id}`} title={title}>
          {title}
        </Link>
        <small>
          {[summary && formatName(summary.format), bytes(size_bytes), version > 1 && `version ${version}`]
            .filter(Boolean)
            .join(" · ")}
        </small>
      </>
    ),
  },
  ...MODEL_COLUMNS,
  {
    title: "Actions",
    kind: "actions",
    cell: ({ id: model_id, title }) => (
      <ForEditors>
        <span className="row">
          <Rename
            name={title}
            current={title}
            rename={(to) => changeModel({ path: { model_id }, body: { title: to } })}
          />
          <Delete
            name={title}
            warning="All its versions, builds and runs are deleted for good."
            remove={() => deleteModel({ path: { model_id }, query: { all_versions: true } })}
          />
        </span>
      </ForEditors>
    ),
  },
];

export function ModelsPage() {
  const { description } = useProject();
  return (
    <>
      <PageTitle
        title="Models"
        about={
          description || "Add a trained model to see how it runs on edge hardware, and get the code to ship."
        }
      />
      <div className="with-side">
        <ModelList />
        <ForEditors>
          <AddModel />
        </ForEditors>
      </div>
    </>
  );
}

function ModelList() {
  const [stated] = useParameter("q");
  const change = useChangeAddress();
  const [text, setText] = useState(stated ?? "");
  const words = useSettled(text.trim(), 200);
  const { id: project_id } = useProject();
  const query = useQuery(modelsQuery(project_id, words, usePage()));
  const navigate = useNavigate();

  /** The list is by age, and may be that of an earlier text. If the server fails, the list says so. */
  async function openNearest() {
    const query = { q: text, kind: "model", project_id, limit: 1 } as const;
    const nearest = (await searchAll({ query }).catch(() => undefined))?.data[0];
    if (nearest) await navigate(`/models/${nearest.id}`);
  }

  const search = (
    <SearchField
      label="Find a model"
      maxLength={200}
      value={text}
      onKeyDown={({ key }) => key === "Enter" && text.trim() && void openNearest()}
      onChange={({ target }) => {
        setText(target.value);
        change({ q: target.value || null, page: null });
      }}
    />
  );
  const nothing = words ? (
    <Empty icon={SearchX} title="No model has that name" />
  ) : (
    <Empty icon={Box} title="No models yet">
      <p>Add one, and one click builds and runs it on every target.</p>
    </Empty>
  );
  return (
    <Card title={query.data?.total ? plural(query.data.total, "model") : "Models"} aside={search} flush>
      <Loaded query={query} what="models">
        {({ items, total }) => (
          <>
            {total > 0 ? (
              <Table label="Models" columns={COLUMNS} rows={items} rowKey={({ id }) => id} />
            ) : (
              nothing
            )}
            <Pager total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function AddModel() {
  const { id: project_id } = useProject();
  const examples = useQuery(examplesQuery);
  const navigate = useNavigate();
  const open = ({ data }: { data: ModelItem }) => navigate(`/models/${data.id}`);
  return (
    <div className="side">
      <div className="stack">
        <DropZone
          title="Drop a model here"
          hint={MODEL_KINDS}
          upload={(transfer) => uploadModel(sending(transfer, {}, { project_id })).then(open)}
        />
      </div>
      <Card title="Or try an example" flush>
        <Loaded query={examples} what="examples">
          {(list) =>
            list.map(({ name, title, description }) => (
              <Action
                key={name}
                className="example"
                icon={<ArrowRight aria-hidden />}
                action={() => addExample({ path: { name }, query: { project_id } }).then(open)}
              >
                <span>
                  <strong>{title}</strong> {description}
                </span>
              </Action>
            ))
          }
        </Loaded>
      </Card>
    </div>
  );
}
