import { useQuery } from "@tanstack/react-query";
import { Code as CodeIcon, Undo2, X } from "lucide-react";
import { useMemo, useState } from "react";
import type { ImportOptions, ModelItem } from "../api/generated";
import { modelQuery, modelTextQuery, newestVersionQuery } from "../api/queries";
import { describePins } from "../models/pins";
import { useProject } from "../projects/current";
import { useChoice, useParameter } from "../ui/address";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Opener } from "../ui/Opener";
import { Segments } from "../ui/Segments";
import { useStored } from "../ui/useStored";
import { Designer } from "./Designer";
import { FIRST_NETWORK, type Network, readNnl, writeNnl } from "./layers";
import { SaveAsModel, SaveAsVersion } from "./Saving";

const MODES = [
  { key: "text", title: "NNL" },
  { key: "form", title: "Layer form" },
];
const FIRST_TEXT = writeNnl(FIRST_NETWORK).source;
const NO_OPTIONS = {};

export function DesignPage() {
  const [modelId] = useParameter("model");
  return modelId ? <StoredModel id={modelId} /> : <NewNetwork />;
}

/** The text and the form each have a draft, which stays in this browser and remembers the model that it became. */
function NewNetwork() {
  const { id: projectId } = useProject();
  const [mode, chooseMode] = useChoice("mode", MODES);
  const [text, setText] = useStored("nnl.new", FIRST_TEXT);
  const [network, setNetwork] = useStored("network", FIRST_NETWORK);
  const [formSeries, setFormSeries] = useStored(`saved-form.${projectId}`, "");
  const [textSeries, setTextSeries] = useStored(`saved-text.${projectId}`, "");
  const inForm = mode.key === "form";
  const [series, setSeries] = inForm ? [formSeries, setFormSeries] : [textSeries, setTextSeries];
  const newest = useQuery({ ...newestVersionQuery(projectId, series), enabled: series !== "" });
  const saved = newest.data?.items[0];
  const source = inForm ? writeNnl(network).source : text;

  function editAsText() {
    setText(source);
    setTextSeries(formSeries);
    chooseMode("text");
  }

  return (
    <Designer
      title="Design a network"
      filename={saved?.name ?? "network.nnl"}
      source={source}
      onSource={setText}
      form={inForm ? { network, onChange: setNetwork } : undefined}
      options={NO_OPTIONS}
      saving={(disabled) => {
        const draft = {
          source,
          disabled: disabled || newest.isLoading,
          onSaved: (made: ModelItem) => setSeries(made.series_id),
        };
        return (
          <>
            <SaveAsModel {...draft} className={saved ? undefined : "primary"} />
            {saved && <SaveAsVersion {...draft} model={saved} />}
          </>
        );
      }}
    >
      <Segments label="Edit as" choices={MODES} chosen={mode.key} onChoose={chooseMode} />
      {saved && <span className="tag">last saved as {saved.title}</span>}
      {inForm && <GoOnInNnl replacesDraft={text !== FIRST_TEXT && text !== source} go={editAsText} />}
    </Designer>
  );
}

function GoOnInNnl({ replacesDraft, go }: { replacesDraft: boolean; go: () => void }) {
  const [asking, setAsking] = useState(false);
  return (
    <>
      <button className="small push-right" onClick={() => (replacesDraft ? setAsking(true) : go())}>
        <CodeIcon aria-hidden /> Go on in NNL
      </button>
      {asking && (
        <FormDialog
          title="Replace your NNL draft?"
          verb="Replace"
          submit={go}
          onClose={() => setAsking(false)}
        >
          <p>
            The form's network takes the place of the text under NNL. To keep that, save or download it first.
          </p>
        </FormDialog>
      )}
    </>
  );
}

function StoredModel({ id }: { id: string }) {
  const model = useQuery(modelQuery(id)).data;
  return (
    <Loaded query={useQuery(modelTextQuery(id))} what="model" page>
      {(text) => model && <StoredVersion key={id} model={model} stored={text} />}
    </Loaded>
  );
}

/** A version's draft lasts until it is saved or discarded. The form is offered while it can show the text. */
function StoredVersion({ model, stored }: { model: ModelItem; stored: string }) {
  const [text, setText] = useStored(`nnl.${model.id}`, stored);
  // The text has a 0 where the form has an empty field, and nothing that tells its rows apart.
  const [typed, setTyped] = useState<Network>();
  const network = useMemo(
    () => (typed && writeNnl(typed).source === text ? typed : readNnl(text)),
    [typed, text],
  );
  const modes = network ? MODES : MODES.slice(0, 1);
  const [mode, chooseMode] = useChoice("mode", modes);
  const [unpinned, setUnpinned] = useState(false);
  const options: ImportOptions = unpinned ? NO_OPTIONS : model.options;
  const pins = describePins(options).join(" · ");
  const dropDraft = () => setText(undefined);

  function onForm(next: Network) {
    setTyped(next);
    setText(writeNnl(next).source);
  }

  const discard = (close: () => void) => (
    <FormDialog title="Discard your changes?" verb="Discard" submit={dropDraft} onClose={close}>
      <p>The editor returns to version {model.version} as it was saved.</p>
    </FormDialog>
  );
  return (
    <Designer
      title={`Edit ${model.title}`}
      filename={model.name}
      source={text}
      onSource={setText}
      form={network && mode.key === "form" ? { network, onChange: onForm } : undefined}
      options={options}
      saving={(disabled) => (
        <SaveAsVersion
          model={model}
          source={text}
          options={options}
          disabled={disabled}
          onSaved={dropDraft}
        />
      )}
    >
      <Segments label="Edit as" choices={modes} chosen={mode.key} onChoose={chooseMode} />
      <span className="tag">
        version {model.version}
        {text !== stored && ", with unsaved changes"}
      </span>
      {pins && (
        <button
          className="small"
          aria-label={`Drop ${pins}`}
          title="The new version keeps these, unless you drop them"
          onClick={() => setUnpinned(true)}
        >
          {pins} <X aria-hidden />
        </button>
      )}
      {text !== stored && (
        <Opener className="small push-right" dialog={discard}>
          <Undo2 aria-hidden /> Discard changes
        </Opener>
      )}
    </Designer>
  );
}
