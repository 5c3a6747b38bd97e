import { useQuery } from "@tanstack/react-query";
import { Code as CodeIcon, Download, Save } from "lucide-react";
import { useMemo, useState } from "react";
import { useNavigate } from "react-router";
import { type ModelItem, type ModelReport, uploadModel } from "../api/generated";
import { modelQuery, modelTextQuery, nnlQuery } from "../api/queries";
import { GraphView } from "../graph/GraphView";
import { ForEditors, useProject } from "../projects/current";
import { PageTitle } from "../shell/PageHeader";
import { Code } from "../source/Code";
import { Action, saveText } from "../ui/Actions";
import { useChoice, useParameter } from "../ui/address";
import { Input } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Opener } from "../ui/Opener";
import { Segments } from "../ui/Segments";
import { useSettled } from "../ui/useSettled";
import { useStored } from "../ui/useStored";
import { CheckResult } from "./CheckResult";
import { LayerForm } from "./LayerForm";
import { FIRST_NETWORK, writeNnl } from "./layers";

const MODES = [
  { key: "text", title: "NNL" },
  { key: "form", title: "Layer form" },
];
const FIRST_TEXT = writeNnl(FIRST_NETWORK).source;

export function DesignPage() {
  const [modelId] = useParameter("model");
  return modelId ? <StoredModel id={modelId} /> : <Designer key="new" initial={FIRST_TEXT} />;
}

function StoredModel({ id }: { id: string }) {
  const model = useQuery(modelQuery(id)).data;
  return (
    <Loaded query={useQuery(modelTextQuery(id))} what="model's source">
      {(text) => model && <Designer key={id} model={model} initial={text} />}
    </Loaded>
  );
}

/** Edits a new network, or the source of a model. Drafts stay in this browser. */
function Designer({ model, initial }: { model?: ModelItem; initial: string }) {
  const [mode, chooseMode] = useChoice("mode", model ? MODES.slice(0, 1) : MODES);
  const [text, setText] = useStored(`nnl.${model?.id ?? "new"}`, initial);
  const [network, setNetwork] = useStored("network", FIRST_NETWORK);
  const written = writeNnl(network);
  const source = mode.key === "form" ? written.source : text;
  const checked = useSettled(source);
  const { data, error, isPending, isPlaceholderData } = useQuery(nnlQuery(checked));
  const faults = useMemo(() => data?.errors ?? [], [data]);
  // A graph stays in view while the text is broken.
  const [report, setReport] = useState<ModelReport>();
  if (data?.report && data.report !== report) setReport(data.report);

  function editAsText() {
    setText(written.source);
    chooseMode("text");
  }

  return (
    <>
      <PageTitle
        title={model ? `Edit ${model.title}` : "Design a network"}
        about="The graph follows as you type. Weights are seeded, so figures come before training."
      >
        <button onClick={() => saveText(model?.name ?? "network.nnl", source)}>
          <Download aria-hidden /> Download
        </button>
        <ForEditors>
          <SaveButton source={source} model={model} disabled={faults.length > 0} />
        </ForEditors>
      </PageTitle>
      <div className="designer">
        <section className="card" aria-label="Network">
          <div className="toolbar">
            {model ? (
              <strong>{model.name}</strong>
            ) : (
              <Segments label="Edit as" choices={MODES} chosen={mode.key} onChoose={chooseMode} />
            )}
            {mode.key === "form" && (
              <button
                className="small push-right"
                title="It takes the place of your NNL draft"
                onClick={editAsText}
              >
                <CodeIcon aria-hidden /> Go on in NNL
              </button>
            )}
          </div>
          {mode.key === "form" ? (
            <LayerForm
              network={network}
              onChange={setNetwork}
              faulty={faults[0] && faults[0].line - written.firstLine}
            />
          ) : (
            <Code label="NNL source" filename="network.nnl" text={text} onChange={setText} faults={faults} />
          )}
          <CheckResult
            check={data}
            error={error}
            busy={isPending || isPlaceholderData || checked !== source}
            placed={mode.key === "text"}
          />
        </section>
        {report ? (
          <GraphView graph={report.graph} compact />
        ) : (
          <div className="card empty">The graph shows once the network is valid.</div>
        )}
      </div>
    </>
  );
}

function SaveButton({ source, model, disabled }: { source: string; model?: ModelItem; disabled: boolean }) {
  const { id: project_id } = useProject();
  const navigate = useNavigate();

  async function save(name: string) {
    const file = new File([source], name.endsWith(".nnl") ? name : `${name}.nnl`);
    const { data } = await uploadModel({
      body: model ? { file, version_of: model.id } : { file, project_id },
    });
    await navigate(`/models/${data.id}`);
  }

  if (model) {
    return (
      <Action
        className="primary"
        icon={<Save aria-hidden />}
        disabled={disabled}
        action={() => save(model.name)}
      >
        Save as a new version
      </Action>
    );
  }
  const dialog = (close: () => void) => (
    <FormDialog
      title="Save as a model"
      verb="Save"
      submit={(field) => save(field("name").trim())}
      onClose={close}
    >
      <Input label="Name" name="name" defaultValue="network" required />
    </FormDialog>
  );
  return (
    <Opener className="primary" disabled={disabled} dialog={dialog}>
      <Save aria-hidden /> Save as a model
    </Opener>
  );
}
