import { useQuery } from "@tanstack/react-query";
import { useOutletContext } from "react-router";
import type { BuildDetail, Report } from "../api/generated";
import { figuresQuery, runQuery } from "../api/queries";

/** What the views of a finished build are given. */
export interface BuildContext {
  build: BuildDetail;
  report: Report;
}

export const useBuild = () => useOutletContext<BuildContext>();

/** The build's figures, and the runs that give them, as the server chooses them for every view and export. */
export const useFigures = () => useQuery(figuresQuery(useBuild().build.id));

export const useRun = (id: string | null | undefined) =>
  useQuery({ ...runQuery(id ?? ""), enabled: Boolean(id) });

/** The run that gives the build's time, and its report. Until one has succeeded, the run is the newest. */
export function useMeasurement() {
  const figures = useFigures();
  const run = useRun(figures.data?.run_id);
  return {
    measurement: run.data?.report ?? undefined,
    run: run.data,
    loading: figures.isLoading || run.isLoading,
    error: figures.error ?? run.error,
  };
}
