import type { FileTensor } from "../api/generated";
import { exact, shape } from "./format";

function range(values: number[], show: (value: number) => string): string {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  return least === most ? show(least) : `${show(least)} to ${show(most)}`;
}

/** A tensor's scale and zero point in words; empty unless it is quantised. */
export function quantisation({ scale, zero_point }: FileTensor): string {
  if (!scale?.length) return "";
  const parts = [`scale ${range(scale, (value) => String(Number(value.toPrecision(6))))}`];
  if (zero_point?.length) parts.push(`zero point ${range(zero_point, String)}`);
  if (scale.length > 1) parts.push(`over ${exact(scale.length)} channels`);
  return parts.join(", ");
}

/** Takes a compiled graph's tensors too. A file's may lack a shape or a type. */
export const tensorType = (tensor: FileTensor) =>
  [tensor.shape && shape(tensor.shape), tensor.dtype].filter(Boolean).join(" ");

export function tensorBytes({ shape, dtype, size_bytes }: FileTensor): number {
  const bits = Number(/\d+$/.exec(dtype ?? "")?.[0] ?? 8);
  return size_bytes ?? (shape ?? [0]).reduce<number>((total, size) => total * Number(size), bits / 8);
}
