// A view keeps its state in the address, so that a link restores it.

import { useCallback } from "react";
import { useNavigate, useSearchParams } from "react-router";

export type Changes = Record<string, string | null>;

/** Changes parameters of the query string; null removes one. It adds nothing to the browser's history. */
export function useChangeAddress(): (changes: Changes) => void {
  const navigate = useNavigate();
  return useCallback(
    (changes) => {
      // Read from the location: a render may not yet have seen the last change.
      const next = new URLSearchParams(location.search);
      for (const [name, value] of Object.entries(changes)) {
        if (value === null) next.delete(name);
        else next.set(name, value);
      }
      void navigate(`${location.pathname}?${next}`, { replace: true, preventScrollReset: true });
    },
    [navigate],
  );
}

export function useParameter(name: string): [string | null, (value: string | null) => void] {
  const [params] = useSearchParams();
  const change = useChangeAddress();
  return [params.get(name), useCallback((value) => change({ [name]: value }), [change, name])];
}

/** A parameter that names one of some choices. The first stands in for any other value. */
export function useChoice<Choice extends { key: string }>(name: string, choices: Choice[]) {
  const [key, choose] = useParameter(name);
  return [choices.find((choice) => choice.key === key) ?? choices[0]!, choose] as const;
}

/** The page of a list, from 1. */
export function usePage(): number {
  const [page] = useParameter("page");
  return Math.max(1, Number.parseInt(page ?? "") || 1);
}
