import type { Hue } from "../ui/theme";

const HUES: Record<string, Hue> = {
  cpu: "slate",
  dsp: "blue",
  opencl: "violet",
  nnapi: "green",
  tta: "amber",
};

/** One colour per target, the same in every view. */
export const deviceHue = (device: string): Hue => HUES[device] ?? "rose";
