import { useQuery } from "@tanstack/react-query";
import { CircleCheck, Download, Save } from "lucide-react";
import { useState } from "react";
import { Navigate, useParams } from "react-router";
import type { HardwareCatalog, TargetStatus } from "../api/generated";
import { hardwareCheckQuery, hardwareQuery, targetSchemasQuery, targetsQuery } from "../api/queries";
import { useProject } from "../projects/current";
import { PageTitle, Tabs } from "../shell/PageHeader";
import { saveText } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { Input, SelectField } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Failure, Notes } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { useSettled } from "../ui/useSettled";
import { useSavedHardware } from "./saved";
import { only, type Schema, type Values } from "../options/schema";
import { SchemaForm } from "../options/SchemaForm";
import { Sweep } from "./Sweep";
import { TTA_FIELDS, Wiring } from "./Wiring";

export function HardwarePage() {
  const { target: name } = useParams();
  const base = `/projects/${useProject().id}/hardware`;
  return (
    <Loaded query={useQuery(targetsQuery)} what="targets">
      {(targets) => {
        const target = targets.find((each) => each.name === name);
        if (!target) return <Navigate to={`${base}/${targets[0]!.name}`} replace />;
        return (
          <>
            <div>
              <PageTitle
                title="Hardware"
                about="Describe your own device, starting from a preset. Saved ones are offered for every build."
              />
              <Tabs tabs={targets.map((each) => [each.name, `${base}/${each.name}`])} />
            </div>
            <Notes
              notes={
                target.can_run ? [] : [`This server cannot run ${target.name} bundles. ${target.detail}`]
              }
            />
            <Catalog key={target.name} target={target} />
          </>
        );
      }}
    </Loaded>
  );
}

function Catalog({ target }: { target: TargetStatus }) {
  const [stated, choose] = useParameter("from");
  const saved = useSavedHardware().savedFor(target.name);
  return (
    <Loaded query={useQuery(hardwareQuery(target.name))} what="hardware">
      {(catalog) => {
        const known = { ...catalog.presets, ...saved };
        const from = stated !== null && Object.hasOwn(known, stated) ? stated : catalog.default;
        return (
          <Description
            key={from}
            target={target}
            catalog={catalog}
            known={known}
            from={from}
            onChoose={choose}
          />
        );
      }}
    </Loaded>
  );
}

interface DescriptionProps {
  target: TargetStatus;
  catalog: HardwareCatalog;
  /** The presets and the saved descriptions, and the one that the form starts from. */
  known: Record<string, Values>;
  from: string;
  onChoose: (name: string | null) => void;
}

function Description({ target, catalog, known, from, onChoose }: DescriptionProps) {
  const { save, forget } = useSavedHardware();
  const [values, setValues] = useState(known[from]!);
  const settled = useSettled(values, 200);
  const { data: check, error, isPlaceholderData } = useQuery(hardwareCheckQuery(target.name, settled));
  const sweep = useQuery(targetSchemasQuery(target.name)).data;
  const schema: Schema = catalog.json_schema;
  const hidden = ["name", "summary", ...(target.name === "tta" ? TTA_FIELDS : [])];
  const faults = check?.fields ?? [];
  const general = faults.filter(({ path }) => !schema.properties?.[path] || hidden.includes(path));
  const edited = values !== known[from] && { name: "custom", summary: "" };
  const whole =
    check?.values && settled === values && !isPlaceholderData ? { ...check.values, ...edited } : undefined;
  const isPreset = (name: string) => Object.hasOwn(catalog.presets, name);

  function keep(name: string) {
    if (isPreset(name)) return Promise.reject(new Error(`"${name}" is a preset's name. Choose another.`));
    save(target.name, name, whole!);
    return Promise.resolve(onChoose(name));
  }

  const saving = (close: () => void) => (
    <FormDialog
      title="Save this hardware"
      verb="Save"
      submit={(field) => keep(field("name").trim())}
      onClose={close}
    >
      <Input
        label="Name"
        name="name"
        maxLength={80}
        defaultValue={isPreset(from) ? `my-${from}` : from}
        hint="It is kept in this browser. Download it to share it, or to use it with --hardware."
        required
      />
    </FormDialog>
  );
  const aside = (
    <>
      {whole && (
        <span className="status succeeded">
          <CircleCheck aria-hidden /> Valid
        </span>
      )}
      <SelectField
        inline
        label="Start from"
        choices={Object.keys(known).map((name) => [name, name])}
        value={from}
        onChange={onChoose}
      />
      {!isPreset(from) && (
        <Delete
          name={from}
          warning="Builds keep their own copy of it."
          remove={() => Promise.resolve(forget(target.name, from))}
        />
      )}
      <button
        disabled={!whole}
        onClick={() => saveText(`${target.name}-hardware.json`, JSON.stringify(whole, null, 2))}
      >
        <Download aria-hidden /> Download
      </button>
      <Opener className="primary" disabled={!whole} dialog={saving}>
        <Save aria-hidden /> Save
      </Opener>
    </>
  );
  return (
    <>
      <Card title="Description" aside={aside}>
        <div className="stack">
          <p className="muted">{target.summary}.</p>
          {target.name === "tta" && (
            <Wiring schema={schema} values={values} check={check} onChange={setValues} />
          )}
          {error && <Failure title="The description could not be checked" message={error.message} />}
          {general.length > 0 && (
            <Failure
              title="These values do not go together"
              message={general.map(({ message }) => message).join("\n")}
            />
          )}
          <SchemaForm
            schema={only(
              schema,
              Object.keys(schema.properties!).filter((name) => !hidden.includes(name)),
            )}
            root={schema}
            values={values}
            onChange={setValues}
            errors={Object.fromEntries(faults.map(({ path, message }) => [path, message]))}
          />
        </div>
      </Card>
      {sweep && sweep.sweep_parameters.length > 0 && (
        <Sweep target={target.name} schemas={sweep} hardware={whole} />
      )}
    </>
  );
}
