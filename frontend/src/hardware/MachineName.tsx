import { useState } from "react";
import type { MachineItem } from "../api/generated";
import { Check, TextField } from "../ui/Fields";
import { describeVersion, savedFor, useMachines } from "./machines";

export interface Naming {
  name: string;
  new_version: boolean;
}

/** `opened` is the machine that is being edited, whose next version needs no consent. */
export function useNaming(suggested: string, opened?: MachineItem) {
  const [value, onChange] = useState<Naming>({ name: suggested, new_version: opened?.name === suggested });
  return { value, onChange };
}

interface NameProps {
  label?: string;
  target: string;
  hint?: string;
  required?: boolean;
  value: Naming;
  onChange: (naming: Naming) => void;
}

/** The name to save a machine under. If it is in use, this asks before the machine becomes its next version. */
export function MachineName({ label = "Name", target, value, onChange, ...input }: NameProps) {
  const saved = [...savedFor(useMachines(), target).values()];
  const used = saved.find(({ name }) => name.toLowerCase() === value.name.trim().toLowerCase());
  return (
    <div className="stack">
      <TextField
        label={label}
        maxLength={80}
        {...input}
        value={value.name}
        onChange={(name) => onChange({ name, new_version: false })}
      />
      {used && (
        <Check
          checked={value.new_version}
          onChange={(new_version) => onChange({ ...value, new_version })}
          hint={`The project has it already. ${describeVersion(used)}. Earlier versions stay.`}
        >
          Save as a new version of {used.name}
        </Check>
      )}
    </div>
  );
}
