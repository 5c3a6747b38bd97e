import { useQuery } from "@tanstack/react-query";
import type { MachineItem } from "../api/generated";
import { machinesQuery } from "../api/queries";
import { useProject } from "../projects/current";
import type { Choices } from "../ui/Fields";
import { day } from "../ui/format";

/** Hardware with its version, if it is a saved machine, as the server takes it: `board@2`. */
export const withVersion = (name: string, version: number | null) => (version ? `${name}@${version}` : name);

export const describeVersion = ({ version, author, created_at, summary }: MachineItem) =>
  `Version ${version}, by ${author} on ${day(created_at)}${summary && `: ${summary}`}`;

/** Every version of a target's machines, by the name that chooses it. A bare name stands for the newest. */
export function savedFor(machines: MachineItem[], target: string): Map<string, MachineItem> {
  const own = machines.filter((machine) => machine.target === target);
  const sorted = own.toSorted((a, b) => a.name.localeCompare(b.name) || b.version - a.version);
  return new Map(
    sorted.map((machine, place) => [
      withVersion(machine.name, sorted[place - 1]?.name === machine.name ? machine.version : null),
      machine,
    ]),
  );
}

export const hardwareChoices = (presets: object, saved: Map<string, MachineItem>): Choices =>
  [...Object.keys(presets), ...saved.keys()].map((name) => [name, name]);

export const useMachines = () => useQuery(machinesQuery(useProject().id)).data?.items ?? [];
