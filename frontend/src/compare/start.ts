import { useNavigate } from "react-router";
import { type ComparisonRequest, createComparison } from "../api/generated";

/** Builds and runs a model on some hardware, by default on every target, and shows the results as they come. */
export function useStartComparison(modelId: string) {
  const navigate = useNavigate();
  return async (body: ComparisonRequest = {}) => {
    const { data } = await createComparison({ path: { model_id: modelId }, body });
    const path = `/models/${modelId}/compare`;
    // The budget stays, but the newest comparison is shown.
    const kept = new URLSearchParams(location.pathname === path ? location.search : "");
    if (data.current) kept.delete("comparison");
    else kept.set("comparison", data.id);
    await navigate(`${path}?${kept}`);
  };
}
