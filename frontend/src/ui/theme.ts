import { useSyncExternalStore } from "react";

const STORAGE_KEY = "edgesmith.appearance";
export const HUES = ["blue", "amber", "green", "violet", "rose", "sky", "slate"] as const;
const TOKENS = [
  "font",
  "surface",
  "sunken",
  "border",
  "border-strong",
  "text",
  "muted",
  "accent",
  "success",
  "danger",
  "heat",
  ...HUES,
] as const;

/** The style sheet's tokens, for what is drawn on a canvas and so cannot use CSS. */
export type Theme = Record<(typeof TOKENS)[number], string>;
export type Hue = (typeof HUES)[number];
export type Appearance = "system" | "light" | "dark";

export const hueAt = (index: number): Hue => HUES[index % HUES.length]!;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<() => void>();
let theme: Theme | undefined;

const appearance = () => (localStorage.getItem(STORAGE_KEY) ?? "system") as Appearance;

function apply() {
  const dark = appearance() === "system" ? prefersDark.matches : appearance() === "dark";
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  theme = undefined;
  listeners.forEach((listener) => listener());
}

export function followAppearance() {
  prefersDark.addEventListener("change", apply);
  apply();
}

export function setAppearance(chosen: Appearance) {
  localStorage.setItem(STORAGE_KEY, chosen);
  apply();
}

function currentTheme(): Theme {
  if (!theme) {
    const style = getComputedStyle(document.documentElement);
    theme = Object.fromEntries(TOKENS.map((token) => [token, style.getPropertyValue(`--${token}`)])) as Theme;
  }
  return theme;
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useTheme = () => useSyncExternalStore(subscribe, currentTheme);
export const useAppearance = () => useSyncExternalStore(subscribe, appearance);
