import { useQueryClient } from "@tanstack/react-query";
import { type MachineItem, saveMachine } from "../api/generated";
import { machineQuery, machinesQuery } from "../api/queries";
import type { Values } from "../options/schema";
import { useProject } from "../projects/current";
import { Input } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { MachineName, useNaming } from "./MachineName";

interface SaveProps {
  target: string;
  description: Values;
  suggested: { name: string; summary: string };
  opened: MachineItem | undefined;
  onSaved: (name: string) => void;
  onClose: () => void;
}

export function SaveMachine({ target, description, suggested, opened, onSaved, onClose }: SaveProps) {
  const [cache, project] = [useQueryClient(), useProject()];
  const naming = useNaming(suggested.name, opened);

  async function submit(field: (name: string) => string) {
    const { data } = await saveMachine({
      body: {
        project_id: project.id,
        target,
        description: { ...description, summary: field("summary").trim() },
        ...naming.value,
      },
    });
    cache.setQueryData(machineQuery(data.id).queryKey, data);
    await cache.invalidateQueries(machinesQuery(project.id));
    onSaved(data.name);
  }

  return (
    <FormDialog title="Save this hardware" verb="Save" submit={submit} onClose={onClose}>
      <MachineName target={target} hint="Every member of the project can build on it." required {...naming} />
      <Input label="Summary" name="summary" maxLength={200} defaultValue={suggested.summary} />
    </FormDialog>
  );
}
