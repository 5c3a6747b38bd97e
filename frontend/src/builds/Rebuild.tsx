import { useQuery, useQueryClient } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useNavigate } from "react-router";
import { type CompileOptions, type ErrorDetails, rebuild as rebuildWith } from "../api/generated";
import { buildQuery, figuresQuery, targetsQuery } from "../api/queries";
import { useCanEdit } from "../projects/current";
import { Action } from "../ui/Actions";
import { plural } from "../ui/format";

/** A new build inherits the options that its model has now, so one of other shapes cannot be repeated. */
export function useCanRebuild(buildId: string): boolean {
  const figures = useQuery(figuresQuery(buildId)).data;
  return useCanEdit() && figures?.current === true;
}

/** Starts a build like this one, and opens it. */
export function useRebuild(buildId: string) {
  const cache = useQueryClient();
  const navigate = useNavigate();
  return async (changes: CompileOptions) => {
    const build = await cache.ensureQueryData(buildQuery(buildId));
    const targets = await cache.ensureQueryData(targetsQuery);
    const runnable = targets.some(({ name, can_run }) => name === build.target && can_run);
    const { data } = await rebuildWith({
      path: { build_id: buildId },
      body: { options: changes, run: runnable },
    });
    await navigate(`/builds/${data.id}`);
  };
}

interface RebuildProps {
  buildId: string;
  className?: string;
}

export function Rebuild({
  buildId,
  changes,
  ...button
}: RebuildProps & { changes: CompileOptions; children: ReactNode }) {
  const rebuild = useRebuild(buildId);
  return useCanRebuild(buildId) && <Action {...button} action={() => rebuild(changes)} />;
}

/** The smallest budget that would work, where one was missed. */
function advisedBudget(details: ErrorDetails | null) {
  const { smallest_ram_bytes: ram, smallest_flash_bytes: flash } = details ?? {};
  if (ram) return { size: ram, changes: { ram } };
  return flash ? { size: flash, changes: { flash } } : undefined;
}

/** For a build that missed its budget, and nothing for any other. */
export function RebuildToFit({ details, ...rebuild }: RebuildProps & { details: ErrorDetails | null }) {
  const advice = advisedBudget(details);
  return (
    advice && (
      <Rebuild {...rebuild} changes={advice.changes}>
        Build in {plural(advice.size, "byte")}
      </Rebuild>
    )
  );
}
