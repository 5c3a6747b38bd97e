import { useOutletContext } from "react-router";
import type { ModelDetail, ModelReport } from "../api/generated";

/** What the views of an imported model are given. */
export interface ModelContext {
  model: ModelDetail;
  report: ModelReport;
}

export const useModel = () => useOutletContext<ModelContext>();
