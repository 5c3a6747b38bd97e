import { useQuery, useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { buildQuery, optionSchemasQuery, tunedBuildsQuery } from "../api/queries";
import { optionTags } from "../builds/describe";
import { type Choices, SelectField } from "../ui/Fields";
import { date } from "../ui/format";
import type { Values } from "./schema";

/** A choice among a model's tuned builds, and the options that repeat the chosen one's kernels. */
export function useTuning(modelId: string) {
  const cache = useQueryClient();
  const builds = useQuery(tunedBuildsQuery(modelId)).data ?? [];
  const [chosen, choose] = useState("");
  const choices: Choices = builds.map((build) => [
    build.id,
    [build.target, ...optionTags(build), date(build.created_at)].join(" · "),
  ]);

  async function options(): Promise<Values> {
    if (!chosen) return {};
    const { tuned } = await cache.ensureQueryData(optionSchemasQuery);
    const held = (await cache.ensureQueryData(buildQuery(chosen))).report!.options;
    return Object.fromEntries(Object.entries(held).filter(([name]) => tuned.includes(name)));
  }

  const field = (
    <SelectField
      label="Repeat a tuning"
      hint="The kernels that an earlier build of this model chose by measurement."
      choices={[["", builds.length > 0 ? "No" : "No build has been tuned"], ...choices]}
      value={chosen}
      onChange={choose}
    />
  );
  return { field, options };
}
