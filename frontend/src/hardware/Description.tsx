import { useMutation, useQuery } from "@tanstack/react-query";
import { CircleCheck, Download, FileUp, Save } from "lucide-react";
import type { ReactNode } from "react";
import { deleteMachine, type MachineItem, type TargetStatus } from "../api/generated";
import { hardwareCheckQuery, targetSchemasQuery } from "../api/queries";
import { only, type Schema, type Values } from "../options/schema";
import { SchemaForm } from "../options/SchemaForm";
import { ForEditors } from "../projects/current";
import { ChooseFile, saveText } from "../ui/Actions";
import { Card } from "../ui/Card";
import { Delete } from "../ui/Manage";
import { Failure } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { useSettled } from "../ui/useSettled";
import { besideAdf, useDraft } from "./draft";
import { describeVersion } from "./machines";
import { SaveMachine } from "./SaveMachine";
import { Sweep } from "./Sweep";
import { TTA_FIELDS, Wiring } from "./Wiring";

interface DescriptionProps {
  target: TargetStatus;
  schema: Schema;
  /** What the form starts from, and the saved machine that it is, unless it is a preset. */
  start: Values;
  opened: MachineItem | undefined;
  /** The name of that start in the address. It stays if the machine is deleted. */
  choice: string;
  /** The control that chooses another start. */
  chooser: ReactNode;
  onChoose: (name: string | null) => void;
}

/** A description in a form, checked as it is typed, and a sweep around it. */
export function Description({ target, schema, start, opened, choice, chooser, onChoose }: DescriptionProps) {
  const { values, loaded, isEdited, edit, load, reset } = useDraft(target.name, schema, start, choice);
  const loading = useMutation({ mutationFn: load });
  const onFile = (file: File) => loading.mutate(file);
  const settled = useSettled(values, 200);
  const { data: check, error, isPlaceholderData } = useQuery(hardwareCheckQuery(target.name, settled));
  const sweep = useQuery(targetSchemasQuery(target.name)).data;
  const whole = (settled === values && !isPlaceholderData && check?.values) || undefined;

  const hidden = ["name", "summary", ...(target.name === "tta" ? TTA_FIELDS : [])];
  const shown = Object.keys(schema.properties!).filter((name) => !hidden.includes(name));
  const open = values.adf ? besideAdf(schema) : shown;
  // A fault inside a list, such as `ram_regions.1.bytes`, belongs to the list's control.
  const faults = (check?.fields ?? []).map(({ path, message }) => ({ path: path.split(".")[0]!, message }));
  const general = faults.filter(({ path }) => !open.includes(path));
  const form = (names: string[]) => (
    <SchemaForm
      schema={only(schema, names)}
      root={schema}
      values={values}
      onChange={edit}
      errors={Object.fromEntries(faults.map(({ path, message }) => [path, message]))}
    />
  );

  const source = (loaded ?? opened ?? { name: `my-${start.name as string}`, summary: "" }) as MachineItem;
  const saving = (close: () => void) => (
    <SaveMachine
      target={target.name}
      description={whole ?? values}
      suggested={source}
      opened={opened}
      onSaved={(name) => {
        reset();
        onChoose(name);
      }}
      onClose={close}
    />
  );
  const aside = (
    <>
      {whole && (
        <span className="status succeeded">
          <CircleCheck aria-hidden /> Valid
        </span>
      )}
      {chooser}
      {opened && (
        <ForEditors>
          <Delete
            name={`version ${opened.version} of ${opened.name}`}
            warning="It goes for every member of the project. Its other versions stay, and builds keep their own copy."
            remove={() => deleteMachine({ path: { machine_id: opened.id } }).then(() => onChoose(null))}
          />
        </ForEditors>
      )}
      <ChooseFile title="A description as JSON or TOML" onFile={onFile}>
        <FileUp aria-hidden /> Load a file
      </ChooseFile>
      <button
        disabled={!whole}
        onClick={() => saveText(`${source.name}.json`, JSON.stringify(whole, null, 2))}
      >
        <Download aria-hidden /> Download
      </button>
      <ForEditors>
        <Opener className="primary" disabled={!whole} dialog={saving}>
          <Save aria-hidden /> Save
        </Opener>
      </ForEditors>
    </>
  );
  return (
    <>
      <Card title="Description" aside={aside}>
        <div className="stack">
          <p className="muted">
            {opened && !loaded ? describeVersion(opened) : target.summary}.{" "}
            {isEdited && (
              <>
                <span className="tag">{loaded ? "from a file, not saved" : "edited, not saved"}</span>{" "}
                <button className="small" onClick={reset}>
                  Discard
                </button>
              </>
            )}
          </p>
          {loading.error && <Failure title="The file was not loaded" message={loading.error.message} />}
          {target.name === "tta" && (
            <Wiring schema={schema} values={values} check={check} onChange={edit} onFile={onFile} />
          )}
          {error && <Failure title="The description could not be checked" message={error.message} />}
          {general.length > 0 && (
            <Failure
              title="These values do not go together"
              message={general.map(({ message }) => message).join("\n")}
            />
          )}
          {form(open)}
          {open !== shown && (
            <fieldset className="decided" disabled>
              <legend>Set by the OpenASIP machine</legend>
              {form(shown.filter((name) => !open.includes(name)))}
            </fieldset>
          )}
        </div>
      </Card>
      {sweep && sweep.sweep_parameters.length > 0 && (
        <Sweep target={target.name} schemas={sweep} hardware={whole} />
      )}
    </>
  );
}
