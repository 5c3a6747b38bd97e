import { Plus, TriangleAlert, X } from "lucide-react";
import type { TargetStatus } from "../api/generated";
import { Options } from "../ui/Fields";
import { describeVersion, hardwareChoices, savedFor, useMachines } from "./machines";

/** `hardware` names a preset, or a machine of the project. */
export interface Choice {
  id: number;
  target: TargetStatus;
  hardware: string;
}

export const choiceOf = (target: TargetStatus, id: number): Choice => ({
  id,
  target,
  hardware: target.default_hardware,
});

interface CandidatesProps {
  targets: TargetStatus[];
  choices: Choice[];
  onChange: (choices: Choice[]) => void;
}

/** A list of hardware to build on, of any targets. */
export function Candidates({ targets, choices, onChange }: CandidatesProps) {
  const machines = useMachines();
  function about({ name, presets }: TargetStatus, hardware: string) {
    const machine = savedFor(machines, name).get(hardware);
    return machine ? describeVersion(machine) : presets[hardware];
  }

  return (
    <div className="candidates">
      {choices.map(({ id, target, hardware }, place) => (
        <div key={id} className="candidate" role="group" aria-label={`${target.name} on ${hardware}`}>
          <select
            aria-label="Target"
            value={target.name}
            onChange={(event) =>
              onChange(choices.with(place, choiceOf(targets[event.target.selectedIndex]!, id)))
            }
          >
            <Options choices={targets.map(({ name }) => [name, name])} />
          </select>
          <select
            aria-label="Hardware"
            value={hardware}
            onChange={(event) => onChange(choices.with(place, { id, target, hardware: event.target.value }))}
          >
            <Options choices={hardwareChoices(target.presets, savedFor(machines, target.name))} />
          </select>
          {target.can_run ? (
            <small>{about(target, hardware)}</small>
          ) : (
            <small className="caution row">
              <TriangleAlert aria-hidden /> Built but not run. {target.detail}
            </small>
          )}
          <button
            type="button"
            className="icon quiet"
            aria-label="Remove"
            onClick={() => onChange(choices.toSpliced(place, 1))}
          >
            <X aria-hidden />
          </button>
        </div>
      ))}
      <button
        type="button"
        className="small"
        onClick={() => onChange([...choices, choiceOf(targets[0]!, (choices.at(-1)?.id ?? 0) + 1)])}
      >
        <Plus aria-hidden /> Add hardware
      </button>
    </div>
  );
}
