import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { useSearchParams } from "react-router";
import { type BudgetItem, type FieldFault, type LimitsOutput, readLimits } from "../api/generated";
import { budgetsQuery, limitsQuery, type StatedBudget } from "../api/queries";
import { useProject } from "../projects/current";
import { label } from "../ui/format";
import { useSettled } from "../ui/useSettled";
import { LIMITS } from "./budget";

export const BUDGET_FIELDS = [...LIMITS.map(({ key }) => key), "metric"] as const;

export interface Budget {
  all: BudgetItem[];
  saved: BudgetItem | undefined;
  /** The address names a saved budget that has been deleted. */
  isGone: boolean;
  /** As the address has it now. */
  stated: StatedBudget;
  /** The same, once typing has paused and the server has understood it, if it sets any limit. */
  judged: StatedBudget | undefined;
  limits: LimitsOutput | undefined;
  faults: FieldFault[];
}

/** The budget in the address: a saved one, and any limits that were typed over it. */
export function useBudget(): Budget {
  const projectId = useProject().id;
  const [params] = useSearchParams();
  const all = useQuery(budgetsQuery(projectId)).data;
  const saved = all?.find(({ id }) => id === params.get("budget"));
  const stated = useMemo(() => {
    const typed = BUDGET_FIELDS.flatMap((key) => (params.has(key) ? [[key, params.get(key)!] as const] : []));
    return { ...Object.fromEntries(typed), ...(saved && { budget_id: saved.id }) };
  }, [params, saved]);
  const settled: StatedBudget = useSettled(stated);
  const isKnown = settled.budget_id === undefined || settled.budget_id === saved?.id;
  const reading = useQuery({ ...limitsQuery(projectId, settled), enabled: isKnown }).data;
  const limits = reading?.limits ?? undefined;
  const hasLimit = Object.entries(limits ?? {}).some(([key, value]) => key !== "metric" && value !== null);
  return {
    all: all ?? [],
    saved,
    isGone: Boolean(all && params.get("budget") && !saved),
    stated,
    judged: hasLimit && isKnown ? reading?.stated : undefined,
    limits: hasLimit ? limits : undefined,
    faults: reading?.fields ?? [],
  };
}

/** The limits as they stand at a click, which may come before typing has settled. */
export async function currentLimits(project_id: string, { stated }: Budget): Promise<LimitsOutput> {
  const { data } = await readLimits({ path: { project_id }, query: stated });
  if (data.limits) return data.limits;
  throw new Error(data.fields.map(({ path, message }) => `${label(path)}: ${message}.`).join("\n"));
}
