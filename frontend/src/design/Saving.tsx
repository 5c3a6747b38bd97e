import { useQuery } from "@tanstack/react-query";
import { Save } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";
import { type ImportOptions, type ModelItem, uploadModel, type UploadModelData } from "../api/generated";
import { everyModelQuery } from "../api/queries";
import { useProject } from "../projects/current";
import { Action } from "../ui/Actions";
import { Check, TextField } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Opener } from "../ui/Opener";

interface Draft {
  source: string;
  disabled: boolean;
  onSaved: (made: ModelItem) => void;
}

/** Uploads the draft, and opens the model. */
function useSave({ source, onSaved }: Draft) {
  const navigate = useNavigate();
  return async (name: string, fields: Omit<UploadModelData["body"], "file">) => {
    const { data } = await uploadModel({ body: { file: new File([source], name), ...fields } });
    await navigate(`/models/${data.id}`);
    onSaved(data);
  };
}

/** Without options, the version inherits the model's. */
export function SaveAsVersion({
  model,
  options,
  ...draft
}: Draft & { model: ModelItem; options?: ImportOptions }) {
  const save = useSave(draft);
  const name = model.name.replace(/(\.\w+)?$/, ".nnl");
  return (
    <Action
      className="primary"
      icon={<Save aria-hidden />}
      disabled={draft.disabled}
      action={() => save(name, { version_of: model.id, options: options && JSON.stringify(options) })}
    >
      Save as a new version
    </Action>
  );
}

export function SaveAsModel({ className, ...draft }: Draft & { className: string | undefined }) {
  const models = useQuery(everyModelQuery(useProject().id));
  const dialog = (close: () => void) => (
    <NameDialog draft={draft} models={models.data?.items ?? []} onClose={close} />
  );
  return (
    <Opener className={className} disabled={draft.disabled || models.isPending} dialog={dialog}>
      <Save aria-hidden /> Save as a model
    </Opener>
  );
}

function NameDialog({ draft, models, onClose }: { draft: Draft; models: ModelItem[]; onClose: () => void }) {
  const { id: project_id } = useProject();
  const save = useSave(draft);
  const [typed, setTyped] = useState("network");
  const [asVersion, setAsVersion] = useState(true);
  const name = typed.trim().replace(/(\.nnl)?$/, ".nnl");
  const namesake = models.find(({ title }) => title === name || title === typed.trim());
  return (
    <FormDialog
      title="Save as a model"
      verb="Save"
      submit={() => save(name, namesake && asVersion ? { version_of: namesake.id } : { project_id })}
      onClose={onClose}
    >
      <TextField label="Name" value={typed} onChange={setTyped} pattern=".*\S.*" required />
      {namesake && (
        <Check
          checked={asVersion}
          onChange={setAsVersion}
          hint="The project has a model of that name. Its versions so far are kept."
        >
          As the next version of {namesake.title}
        </Check>
      )}
    </FormDialog>
  );
}
