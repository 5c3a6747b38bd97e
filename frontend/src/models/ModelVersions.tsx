import { useQuery } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { useState } from "react";
import { Link, useNavigate } from "react-router";
import { changeModel, deleteModel, type ModelItem, uploadModel } from "../api/generated";
import { historyQuery, versionsQuery } from "../api/queries";
import { sending, type Transfer } from "../api/upload";
import { History } from "../benchmarks/History";
import { ForEditors } from "../projects/current";
import { Save } from "../ui/Actions";
import { Card } from "../ui/Card";
import { Dialog } from "../ui/Dialog";
import { DropZone } from "../ui/DropZone";
import { Check, Input } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Opener } from "../ui/Opener";
import { type Column, Table } from "../ui/Table";
import { MODEL_COLUMNS, MODEL_KINDS } from "./columns";
import { useModel } from "./context";
import { describePins } from "./pins";

export function ModelVersions() {
  const { model } = useModel();
  const history = useQuery(historyQuery(model.id)).data;
  const total = useQuery(versionsQuery(model.series_id)).data?.total ?? 0;
  return (
    <>
      <Versions model={model} />
      {history && <History versions={history} total={total} />}
    </>
  );
}

export function Versions({ model }: { model: ModelItem }) {
  const query = useQuery(versionsQuery(model.series_id));
  const navigate = useNavigate();

  async function remove({ id }: ModelItem) {
    const newest = query.data?.items.find((version) => version.id !== id);
    await deleteModel({ path: { model_id: id } });
    const next = newest ? `/models/${newest.id}/versions` : `/projects/${model.project_id}`;
    if (id === model.id) await navigate(next, { flushSync: true, replace: true });
  }

  const columns: Column<ModelItem>[] = [
    {
      title: "Version",
      kind: "name",
      cell: ({ id, version, name, note }) => (
        <>
          <Link className="title-link" to={`/models/${id}`}>
            Version {version}
          </Link>{" "}
          {id === model.id && <span className="tag">this one</span>}
          <small>{note || name}</small>
        </>
      ),
    },
    ...MODEL_COLUMNS,
    {
      title: "Actions",
      kind: "actions",
      cell: (version) => (
        <span className="row">
          <Save path={`/models/${version.id}/file`}>File</Save>
          <ForEditors>
            <Opener className="small" dialog={(close) => <NoteDialog model={version} onClose={close} />}>
              Note
            </Opener>
            <Delete
              name={`version ${version.version}`}
              warning={
                query.data?.total === 1
                  ? "It is the only version, so the model is deleted for good, with its builds and runs."
                  : "Its builds and their runs are deleted with it, for good."
              }
              remove={() => remove(version)}
            />
          </ForEditors>
        </span>
      ),
    },
  ];
  const aside = (
    <ForEditors>
      <Opener className="small" dialog={(close) => <NewVersion model={model} onClose={close} />}>
        <Upload aria-hidden /> New version
      </Opener>
    </ForEditors>
  );
  return (
    <Card title="Versions" aside={aside} flush>
      <Loaded query={query} what="versions">
        {({ items }) => <Table label="Versions" columns={columns} rows={items} rowKey={({ id }) => id} />}
      </Loaded>
    </Card>
  );
}

function NewVersion({ model, onClose }: { model: ModelItem; onClose: () => void }) {
  const navigate = useNavigate();
  const [inherits, setInherits] = useState(true);
  const pins = describePins(model.options);

  async function upload(transfer: Transfer) {
    const { data } = await uploadModel(sending(transfer, inherits ? null : {}, { version_of: model.id }));
    await navigate(`/models/${data.id}`);
  }

  return (
    <Dialog title={`A new version of ${model.title}`} onClose={onClose}>
      <div className="stack">
        {pins.length > 0 && (
          <Check checked={inherits} onChange={setInherits} hint={pins.join(" · ")}>
            Keep the shapes and outputs of version {model.version}
          </Check>
        )}
        <DropZone title="Drop the new version here" hint={MODEL_KINDS} upload={upload} />
      </div>
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}

function NoteDialog({ model, onClose }: { model: ModelItem; onClose: () => void }) {
  return (
    <FormDialog
      title={`Note on version ${model.version}`}
      verb="Save"
      submit={(field) => changeModel({ path: { model_id: model.id }, body: { note: field("note") } })}
      onClose={onClose}
    >
      <Input label="What is particular to it" name="note" defaultValue={model.note} />
    </FormDialog>
  );
}
