import type { ScoredRunReport } from "../api/generated";

export type BasisName = ScoredRunReport["basis"];

const MEANINGS: Record<BasisName, string> = {
  measured: "Measured by a clock, on the device that ran the code",
  counted: "An exact count, from the compiler or an emulator",
  estimated: "Worked out from a model of the hardware, not timed on it",
};

export const BASES = Object.keys(MEANINGS) as BasisName[];

export function Basis({ of }: { of: BasisName }) {
  return (
    <span className={`basis ${of}`} title={MEANINGS[of]}>
      {of}
    </span>
  );
}
