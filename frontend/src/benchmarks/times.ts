import type { Report, ScoredRunReport } from "../api/generated";

/** The steps that have no time of their own, since a board's log times their partition as a whole. */
export function untimedSteps({ steps, placement }: Report, run: ScoredRunReport): Set<number> {
  const whole = run.steps.slice(steps.length).some(({ op }) => op === "Partition");
  return new Set(whole ? placement?.offloads.flatMap((offload) => offload.steps) : []);
}
