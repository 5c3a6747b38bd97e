import { HardDriveUpload } from "lucide-react";
import { useState } from "react";
import { saveMachine } from "../api/generated";
import type { Values } from "../options/schema";
import { ForEditors, useProject } from "../projects/current";
import { Check } from "../ui/Fields";
import { plural } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Delete } from "../ui/Manage";
import { Opener } from "../ui/Opener";
import { useStored } from "../ui/useStored";
import { MachineName, type Naming } from "./MachineName";

/** What an earlier Edgesmith saved in this browser: descriptions by target, and then by name. */
type Stored = Record<string, Record<string, Values>>;

interface Held {
  key: string;
  target: string;
  name: string;
  description: Values;
}

const NONE: Stored = {};

function useHeld() {
  const [stored, store] = useStored("hardware", NONE);
  const held = Object.entries(stored).flatMap(([target, named]) =>
    Object.entries(named).map(([name, description]): Held => ({
      key: `${target} ${name}`,
      target,
      name,
      description,
    })),
  );
  const keepOnly = (kept: Held[]) =>
    store(
      kept.reduce<Stored>(
        (all, { target, name, description }) => ({
          ...all,
          [target]: { ...all[target], [name]: description },
        }),
        {},
      ),
    );
  return { held, keepOnly };
}

/** Offers to move the machines that only this browser holds into the project. */
export function BrowserMachines() {
  const { held, keepOnly } = useHeld();
  if (held.length === 0) return null;
  return (
    <section className="callout" aria-label="Machines in this browser">
      <HardDriveUpload aria-hidden />
      <div>
        <p>
          Only this browser holds {plural(held.length, "machine")} of yours:{" "}
          {held.map(({ name }) => name).join(", ")}. An editor can import them into this project, for all its
          members to build on.
        </p>
        <div className="row">
          <ForEditors>
            <Opener className="primary" dialog={(close) => <Import onClose={close} />}>
              Import…
            </Opener>
          </ForEditors>
          <Delete
            verb="Discard"
            name={plural(held.length, "machine")}
            warning="They are in no project, and cannot be brought back."
            remove={() => Promise.resolve(keepOnly([]))}
          >
            Discard
          </Delete>
        </div>
      </div>
    </section>
  );
}

function Import({ onClose }: { onClose: () => void }) {
  const project = useProject();
  const { held, keepOnly } = useHeld();
  // Null leaves a machine in the browser.
  const [namings, setNamings] = useState<Record<string, Naming | null>>({});
  const first = ({ name }: Held): Naming => ({ name, new_version: false });
  const namingOf = (each: Held) => (namings[each.key] === undefined ? first(each) : namings[each.key]);

  /** A machine leaves the browser only once the server has it. */
  async function submit() {
    const [left, faults]: [Held[], string[]] = [[], []];
    for (const each of held) {
      const [{ target, description }, naming] = [each, namingOf(each)];
      const saved =
        naming &&
        (await saveMachine({ body: { project_id: project.id, target, description, ...naming } }).catch(
          (error: Error) => void faults.push(`${each.name}: ${error.message}`),
        ));
      if (!saved) left.push(each);
    }
    keepOnly(left);
    if (faults.length > 0) throw new Error(faults.join("\n"));
  }

  return (
    <FormDialog title={`Import into ${project.name}`} verb="Import" submit={submit} onClose={onClose}>
      {held.map((each) => {
        const naming = namingOf(each);
        const change = (to: Naming | null) => setNamings({ ...namings, [each.key]: to });
        return (
          <div key={each.key} className="held-machine" role="group" aria-label={each.key}>
            <Check checked={Boolean(naming)} onChange={(on) => change(on ? first(each) : null)}>
              {each.name}, for {each.target}
            </Check>
            {naming && (
              <MachineName label="Import as" target={each.target} value={naming} onChange={change} required />
            )}
          </div>
        );
      })}
    </FormDialog>
  );
}
