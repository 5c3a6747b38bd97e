import {
  type BuildItem,
  type CompileOptions,
  createBuild,
  createRun,
  type ErrorDetails,
} from "../api/generated";

/** Queues the same build with some options changed, and if the server can run it, a run that waits for it. */
export async function buildAgain(build: BuildItem, changes: CompileOptions, runnable: boolean) {
  const { model_id, target, options, calibration_id, validation_id } = build;
  const { data: again } = await createBuild({
    path: { model_id },
    body: { target, options: { ...options, ...changes }, calibration_id, validation_id },
  });
  if (runnable) await createRun({ path: { build_id: again.id } });
  return again;
}

/** The smallest budget that would work, where one was missed. */
export function advisedBudget(details: ErrorDetails | null) {
  const { smallest_ram_bytes: ram, smallest_flash_bytes: flash } = details ?? {};
  if (ram) return { size: ram, changes: { ram } };
  return flash ? { size: flash, changes: { flash } } : undefined;
}
