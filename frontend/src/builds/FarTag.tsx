import type { Fidelity } from "../api/generated";

/** Marks a build in a list, if its output is far from the float model's. */
export function FarTag({ fidelity }: { fidelity: Fidelity | null }) {
  if (fidelity?.verdict !== "far") return null;
  return (
    <>
      {" "}
      <span className="tag caution" title={fidelity.message}>
        Far from float
      </span>
    </>
  );
}
