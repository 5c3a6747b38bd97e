import type { TensorInfo } from "../api/generated";
import { exact } from "./format";

function range(values: number[], show: (value: number) => string): string {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  return least === most ? show(least) : `${show(least)} to ${show(most)}`;
}

/** A tensor's scale and zero point in words; empty unless it is quantised. */
export function quantisation({ scale, zero_point }: TensorInfo): string {
  if (scale.length === 0) return "";
  const parts = [`scale ${range(scale, (value) => String(Number(value.toPrecision(6))))}`];
  if (zero_point.length > 0) parts.push(`zero point ${range(zero_point, String)}`);
  if (scale.length > 1) parts.push(`over ${exact(scale.length)} channels`);
  return parts.join(", ");
}

export function tensorBytes({ shape, dtype }: TensorInfo): number {
  const bits = Number(/\d+$/.exec(dtype)?.[0] ?? 8);
  return shape.reduce((total, size) => total * size, bits / 8);
}
