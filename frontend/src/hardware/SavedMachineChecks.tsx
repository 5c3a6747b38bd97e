import type { Candidate } from "../api/generated";
import { Check } from "../ui/Fields";
import { useMachines } from "./machines";

const titleOf = ({ target, hardware }: Candidate) => `${target} ${hardware as string}`;

/** The project's machines, each once, by title. */
export function useSavedCandidates(): Map<string, Candidate> {
  const offered = useMachines().map(({ target, name }) => ({ target, hardware: name }));
  return new Map(offered.map((each) => [titleOf(each), each]));
}

interface ChecksProps {
  chosen: Candidate[];
  onChange: (chosen: Candidate[]) => void;
}

/** Chooses any of the project's machines, each in its newest version. */
export function SavedMachineChecks({ chosen, onChange }: ChecksProps) {
  const byTitle = useSavedCandidates();
  if (byTitle.size === 0) return null;
  return (
    <div className="row saved-machines" role="group" aria-label="Saved machines">
      {[...byTitle].map(([title, machine]) => (
        <Check
          key={title}
          checked={chosen.map(titleOf).includes(title)}
          onChange={(on) =>
            onChange(on ? [...chosen, machine] : chosen.filter((each) => titleOf(each) !== title))
          }
        >
          {title}
        </Check>
      ))}
    </div>
  );
}
