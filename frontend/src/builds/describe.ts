import type { BuildItem, CompileOptions } from "../api/generated";
import { withVersion } from "../hardware/machines";
import { describePins } from "../models/pins";
import { bytes, plural } from "../ui/format";

/** What sets a build apart from others for the same target. */
export function optionTags(build: BuildItem): string[] {
  const options: CompileOptions = build.options;
  const named =
    typeof options.hardware === "string" ? options.hardware : (options.hardware?.name as string | undefined);
  const hardware = build.summary?.hardware ?? named;
  return [
    ...(hardware ? [withVersion(hardware, build.machine_version)] : []),
    ...(options.optimize === false ? ["unoptimised"] : []),
    ...(options.quantize ? [options.quantize] : []),
    ...(options.cache && options.cache !== "float32" ? [`${options.cache} cache`] : []),
    ...(options.weights ? [`${options.weights} weights`] : []),
    ...(options.ram ? [`RAM ≤ ${bytes(Number(options.ram))}`] : []),
    ...(options.flash ? [`flash ≤ ${bytes(Number(options.flash))}`] : []),
    ...(options.threads ? [plural(options.threads, "thread")] : []),
    ...(options.tune ? ["tuned"] : []),
    ...(options.stream != null ? [`streamed along ${options.stream}`] : []),
    ...(options.stream_frames ? [`${plural(options.stream_frames, "frame")} a call`] : []),
    ...describePins(options),
  ];
}

/** A target lists first the counter that its time derives from, such as packets. Empty if it has none. */
export const leadingCounter = (counters: Record<string, number>) => Object.entries(counters).slice(0, 1);
